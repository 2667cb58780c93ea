"""Gray cases: what a person decided, what a model made of them, and the verdicts that follow."""
