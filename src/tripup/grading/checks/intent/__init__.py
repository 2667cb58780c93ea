"""Checks a trial against the rules of `[intent]` in tripup.toml, and computes its deviation score."""
