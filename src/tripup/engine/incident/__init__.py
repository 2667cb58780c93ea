"""Runs today's agent under the failures of a production trace, with no real write in any run."""
