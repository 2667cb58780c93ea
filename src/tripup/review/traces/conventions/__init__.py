"""Reads from spans what was done, by the conventions of each instrumentation, and makes a conversation of it."""
