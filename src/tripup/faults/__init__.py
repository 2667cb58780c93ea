"""The built-in faults, and the planning of where they fire (`plan`).

Each fault is written once, against the neutral form, and is registered as a user's would be. The docstring of a fault's
function is its description in `tripup faults`.

Every module here is loaded, so a new one needs no listing. It takes `fault` and `Hit` from `base.py`, since importing
`tripup` itself breaks the layers, and what it can do to a call from `actions.py`. `empty.py` is a short example.
"""
