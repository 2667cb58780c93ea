"""Runs the agent: processes, warm forks and the virtual clock."""
