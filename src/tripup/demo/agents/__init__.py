"""Programs that the demos run. They use the standard library alone."""
