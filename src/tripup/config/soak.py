"""The `[soak]` table of tripup.toml."""

import re
from typing import Annotated

from msgspec import Meta, Struct

MOST_TURNS = 20_000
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
    turns: Turns = 400
    conversation: Turns = 10  # turns in each
    opening: list[str] = []  # said once, before any probe
    chatter: list[str] = []  # said in rotation between probes; by default, the config's tasks
    probe_every: Turns = 3
    probe: list[Probe] = []
