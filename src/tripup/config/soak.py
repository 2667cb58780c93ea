"""The `[soak]` table of tripup.toml."""

import re
from typing import Annotated

from msgspec import Meta, Struct

USUAL_TURNS, MOST_TURNS = 400, 20_000
Turns = Annotated[int, Meta(ge=1, le=MOST_TURNS)]


class Probe(Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """A question whose right answer stays the same however long the agent has run."""

    ask: str
    expect: str | float = ""  # words or a number that the answer must hold
    matches: str = ""  # or a regular expression

    def __post_init__(self) -> None:
        if not self.ask.strip() or (not str(self.expect).strip()) == (not self.matches):
            raise ValueError("a probe needs `ask`, and either `expect` or `matches`")
        try:
            re.compile(self.matches)
        except re.error as error:
            raise ValueError(f"`matches` is not a regular expression: {error}") from None


class SoakPlan(Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    turns: Turns | None = None
    most_turns: Turns | None = None  # to which it goes on while a decline is in doubt
    conversation: Turns = 10  # turns in each
    opening: list[str] = []  # said once, before any probe
    chatter: list[str] = []  # said in rotation between probes; by default, the config's tasks
    probe_every: Turns = 3
    probe: list[Probe] = []

    @property
    def length(self) -> int:
        return self.turns or min(USUAL_TURNS, self.most_turns or USUAL_TURNS)

    @property
    def longest(self) -> int:
        """A number of turns that the user gave is kept to, unless they allow more."""
        return max(self.length, self.most_turns or self.turns or 2 * USUAL_TURNS)
