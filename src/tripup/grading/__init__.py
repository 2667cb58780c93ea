"""Judges what an agent did, from its history alone."""
