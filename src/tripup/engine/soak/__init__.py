"""`tripup soak`: takes an agent with memory through hundreds of turns, and looks for a lasting decline."""
