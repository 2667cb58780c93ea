"""The demos: scripted backends on loopback, and real agents that run through the real engine."""
