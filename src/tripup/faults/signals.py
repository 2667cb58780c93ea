"""The action of a fault that asks the agent's process to stop."""

from dataclasses import dataclass

from tripup.faults.actions import Action


@dataclass(frozen=True)
class Interrupt(Action):
    """Sends the agent a signal that it can catch. The true reply comes `seconds` later, if the agent still waits."""

    signal: str  # "SIGTERM" or "SIGINT"
    seconds: float
