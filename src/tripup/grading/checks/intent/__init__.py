"""Holds a trial to what the agent is for: the rules of `[intent]`, and the deviation score. Pure."""
