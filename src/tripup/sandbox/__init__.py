"""Keeps each run of an agent apart from the user's files, databases and network, and reads what the run changed."""
