"""What every other package shares: the typed records of a run, words for them, limits and the plugin registry."""
