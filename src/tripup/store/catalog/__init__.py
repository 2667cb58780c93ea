"""The catalog: an SQLite database of every run, trial and history, grouped by build."""
