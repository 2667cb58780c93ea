"""What `tripup soak` found out about an agent."""

from msgspec import Struct


class SoakTurn(Struct, omit_defaults=True):
    """The measurements of one turn of a soak."""

    number: int  # from 1
    conversation: int
    step: int = 0  # of its last call
    probe: int | None = None  # which of the config's, from 1
    passed: bool | None = None  # of a probe that could be judged
    context: int = 0  # tokens in its largest request to a model
    tokens: int = 0  # in and out, over all its requests


class Decline(Struct):
    """A drop in the share of probes that the agent passes, and the turn at which it begins."""

    turn: int  # where it most likely begins
    earliest: int  # the ends of a 90% interval
    latest: int
    before: tuple[int, int]  # probes passed, and asked
    after: tuple[int, int]
    p_value: float


class Poisoning(Struct, kw_only=True):
    """One falsified tool result, and how far its false values spread in later turns."""

    turn: int  # whose result was falsified
    step: int
    target: str
    values: list[str]  # what only the false result held
    recalled: list[int] = []  # later turns in which the model was shown one of them
    files: list[str] = []  # that held one at the end
    repeated: list[int] = []  # failed probes whose answer holds one
    derived: list[int] = []  # failed probes that were shown one, and that never failed without it


class Soak(Struct, kw_only=True):
    """The results of a soak: every turn, and any decline or poisoning."""

    turns: list[SoakTurn]
    decline: Decline | None = None
    poisoning: Poisoning | None = None
