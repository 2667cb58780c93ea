"""Fake services with real state: typed Python functions over SQLite, copied for each run of an agent."""
