"""Answers the tools of a run from a production trace, and lets no write reach a service."""
