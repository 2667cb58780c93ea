"""Keeps a user signed in through a sweep, although their OAuth refresh token may work only once."""
