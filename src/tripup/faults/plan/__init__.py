"""Decides which faults to try, and which call each of them hits. Nothing here does any I/O."""
