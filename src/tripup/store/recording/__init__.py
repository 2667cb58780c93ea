"""Recordings: what upstreams answered, and how a later request is matched to it."""
