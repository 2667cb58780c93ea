"""Analyses a run of several agents: who they are, what they hand to each other, and how a fault spreads."""
