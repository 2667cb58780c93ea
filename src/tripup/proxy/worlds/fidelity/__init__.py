"""Holds a world or a mock against a recording of the real service."""
