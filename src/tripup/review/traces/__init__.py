"""Traces from elsewhere, read into the histories that the checks judge."""
