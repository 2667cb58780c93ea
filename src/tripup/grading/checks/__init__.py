"""Holds the built-in checks, which are pure functions of histories. Each registers itself, as a user's would."""
