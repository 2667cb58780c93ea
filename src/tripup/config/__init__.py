"""tripup.toml."""
