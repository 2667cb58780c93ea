"""An agent with memory, through hundreds of turns."""
