"""The built-in faults, and the planning of where they fire (`plan`).

Each fault is written once, against the neutral form, and is registered as a user's would be. The docstring of a fault's
function is its description in `tripup faults`.
"""
