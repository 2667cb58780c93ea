"""Reads traces that other tools saved, and turns them into histories that the checks can grade."""
