"""Code that runs inside the agent's interpreter, where tripup may not be installed.

It uses the standard library alone, on Python 3.10 and later, and imports its neighbours by relative name:
`startup/sitecustomize.py` loads this package as `_tripup`.
"""
