"""The actions that a fault can take on a command, a file, a database or a mail."""

from dataclasses import dataclass
from typing import Literal

from tripup.faults.actions import Action


@dataclass(frozen=True)
class Misbehave(Action):
    """Runs a stand-in for the command. It prints, may start a child that holds its output open, and `then` ends."""

    then: Literal["exit", "hang", "die", "run"]  # "die" is by SIGKILL, and "run" goes on to the real command
    code: int = 0  # with which it exits
    stdout: bytes = b""
    stderr: bytes = b""
    child: Literal["", "attached", "detached"] = ""  # a detached child has left the command's process group


@dataclass(frozen=True)
class NotInstalled(Action):
    """Makes the command's program not be found."""


@dataclass(frozen=True)
class NoSpace(Action):
    """Fails the creation of a file, or the writes to one that exists, with ENOSPC."""

    partial: bool = False  # the file is made, and half of the first write fits


@dataclass(frozen=True)
class Tear(Action):
    """Carries out half of the first write to a file, and then sends the agent SIGKILL."""


@dataclass(frozen=True)
class Lock(Action):
    """Refuses a SQLite file's lock for this long, as if another program held it."""

    seconds: float


@dataclass(frozen=True)
class RefuseMail(Action):
    """Gives this SMTP reply to the message, or to its first recipient."""

    reply: str
    of_recipient: bool = False
