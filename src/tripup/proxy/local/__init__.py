"""Sees the commands, files and databases that the agent uses, and carries out the faults that hit them."""
