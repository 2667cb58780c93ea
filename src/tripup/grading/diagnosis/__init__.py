"""Explains why a trial went wrong. Like the checks that it builds on, it reads only the histories."""
