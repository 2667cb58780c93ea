"""Runs a real job once, keeps its progress, and switches provider if a person approves."""
