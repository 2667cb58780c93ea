"""The schema of tripup.toml, and the code that reads it and the files that it names."""
