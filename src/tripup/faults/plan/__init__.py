"""What to break, and when. Pure."""
