"""Typed, versioned records of what happened. Imports nothing else of tripup but its errors."""
