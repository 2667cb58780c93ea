"""What tripup keeps on disk: recordings, the catalog of runs, and gate records."""
