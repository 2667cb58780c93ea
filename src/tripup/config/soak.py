"""The `[soak]` table of tripup.toml."""

import re
from typing import Annotated

from msgspec import Meta, Struct

USUAL_TURNS = 400
MOST_TURNS = 20_000
Turns = Annotated[int, Meta(ge=1, le=MOST_TURNS)]


class Probe(Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """A question whose right answer stays the same however long the agent has run."""

    ask: str
    expect: str | float = ""  # words or a number that the answer must hold
    matches: str = ""  # or a regular expression

    def __post_init__(self) -> None:
        has_expect = bool(str(self.expect).strip())
        has_matches = bool(self.matches)
        if not self.ask.strip() or has_expect == has_matches:
            raise ValueError("a probe needs `ask`, and either `expect` or `matches`")
        try:
            re.compile(self.matches)
        except re.error as error:
            raise ValueError(f"`matches` is not a regular expression: {error}") from None


class SoakPlan(Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """The `[soak]` table: how long a soak runs, and what the user says in it."""

    turns: Turns | None = None
    most_turns: Turns | None = None  # how far the soak goes on while a decline is in doubt
    conversation: Turns = 10  # turns in each conversation
    opening: list[str] = []  # said once, before any probe
    chatter: list[str] = []  # said in rotation between probes; by default, the config's tasks
    probe_every: Turns = 3
    probe: list[Probe] = []

    @property
    def length(self) -> int:
        """The number of turns that the soak runs at first."""
        return self.turns or min(USUAL_TURNS, self.most_turns or USUAL_TURNS)

    @property
    def longest(self) -> int:
        """The number of turns to which the soak may be extended.

        A given `turns` is kept to, unless `most_turns` allows more.
        """
        return max(self.length, self.most_turns or self.turns or 2 * USUAL_TURNS)
