"""Runs an agent's processes apart from the user's files, databases and network, and reads what they changed."""
