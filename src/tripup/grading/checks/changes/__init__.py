"""Compares what a trial changed in files, commits and rows with what the baseline changed."""
