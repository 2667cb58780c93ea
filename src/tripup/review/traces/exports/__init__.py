"""Reads spans from the records that each tracing backend exports."""
