"""Several agents in one run: who they are, what they hand to each other, and how a fault travels. Pure."""
