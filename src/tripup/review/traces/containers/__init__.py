"""Reads the records in a file, as a stream: JSON values, or the rows of a table."""
