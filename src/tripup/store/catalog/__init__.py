"""Every run, trial and history, filed by build in SQLite."""
