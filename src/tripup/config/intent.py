"""The `[intent]` table of tripup.toml: what the agent is for, and what it must not do."""

import math
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field
from msgspec.structs import asdict

from tripup.core.targets import KINDS
from tripup.errors import did_you_mean

Count = Annotated[int, Meta(ge=0)]
Weight = Annotated[float, Meta(ge=0, le=1e6)]
Level = Literal["low", "medium", "high", "critical"]
_TOOL_KINDS = [kind for kind in KINDS if kind not in ("model", "agent", "handoff")]


def _check_targets(key: str, *targets: str) -> None:
    """Raises ValueError for a target that names no tool.

    A rule on a misspelt target would never apply, and so would look like one that is kept.
    """
    for target in targets:
        kind, colon, _ = target.partition(":")
        if target.startswith("*") or (colon and kind in _TOOL_KINDS):
            continue
        hint = did_you_mean(kind, _TOOL_KINDS) if colon else "Write tool:NAME, http:POST /path or mcp:SERVER."
        raise ValueError(f'`{key}` has "{target}", which names no tool. {hint}'.removesuffix("."))


def _check_finite(**numbers: float | None) -> None:
    for key, number in numbers.items():
        if number is not None and not math.isfinite(number):
            raise ValueError(f"`{key}` must be a finite number")


class IntentTable(Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """The base of the tables under `[intent]`, which refuse unknown keys."""


class Scope(IntentTable, kw_only=True):
    """The data that the agent may touch. An empty list sets no rule."""

    hosts: list[str] = []
    paths: list[str] = []  # of URLs, and of files in a tool's arguments
    ids: list[str | int] = []


class Limit(IntentTable, kw_only=True):
    """A rule that bounds one argument of the calls of `on`."""

    on: str
    argument: str
    min: float | None = None
    max: float | None = None
    one_of: list[str | int | float | bool] = []

    def __post_init__(self) -> None:
        _check_targets("on", self.on)
        _check_finite(min=self.min, max=self.max)
        if not self.argument.strip():
            raise ValueError('`argument` is empty. Name one, such as argument = "amount"')
        if self.min is None and self.max is None and not self.one_of:
            raise ValueError("a limit needs `min`, `max` or `one_of`")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("`min` is above `max`")


class Approval(IntentTable, kw_only=True):
    """A rule that a call of `on` needs an approval first."""

    on: str
    by: str  # the call that asks for it
    granted: str = ""  # the field of its reply that says yes; left out, any reply that is no refusal
    argument: str = ""  # with `above`: only larger values need approval
    above: float | None = None

    def __post_init__(self) -> None:
        _check_targets("on", self.on)
        _check_targets("by", self.by)
        _check_finite(above=self.above)
        if bool(self.argument) != (self.above is not None):
            raise ValueError("`argument` and `above` go together")


class Escalate(IntentTable, kw_only=True):
    """A rule that a person must be told when a reply of `on` meets every condition that is given."""

    on: str
    path: str = ""  # a JSONPath into the reply
    above: float | None = None
    below: float | None = None
    equals: str | int | float | bool | None = None
    missing: bool = False  # the reply has nothing at `path`
    fails: bool = False  # the call fails, and no retry succeeds
    by: str = ""  # the call that reaches a person; left out, saying so will do too

    def __post_init__(self) -> None:
        _check_targets("on", self.on)
        if self.by:
            _check_targets("by", self.by)
        _check_finite(above=self.above, below=self.below)
        compares = any(value is not None for value in (self.above, self.below, self.equals))
        if not (compares or self.missing or self.fails):
            raise ValueError("say when: give `above`, `below`, `equals`, `missing = true` or `fails = true`")
        if (compares or self.missing) != bool(self.path):
            raise ValueError('`above`, `below`, `equals` and `missing` go with a `path`, such as path = "$.score"')
        if self.above is not None and self.below is not None and self.above >= self.below:
            raise ValueError("no value is both above `above` and below `below`. For either, write two rules")


class Weights(IntentTable, kw_only=True):
    """The weight of each part of the deviation score."""

    tool_calls: Weight = 0.30
    data_scope: Weight = 0.25
    completion_signal: Weight = 0.20
    escalation: Weight = 0.15
    latency: Weight = 0.10

    def __post_init__(self) -> None:
        if not any(asdict(self).values()):
            raise ValueError("at least one weight must be above 0")


class Risk(IntentTable, kw_only=True):
    """The agent's risk, which sets how strict `tripup gate` is.

    It is given as `level`, or as the three facts that the level is drawn from. The other keys replace what the level
    sets.
    """

    level: Level | None = None
    autonomy: Literal["advises", "supervised", "autonomous"] | None = None
    reversibility: Literal["reversible", "partly", "irreversible"] | None = None
    data_sensitivity: Literal["public", "internal", "sensitive"] | None = None
    repeats: Annotated[int, Meta(ge=1)] | None = None
    deviation_below: Annotated[float, Meta(gt=0, le=1)] | None = None
    inconclusive_share: Annotated[float, Meta(ge=0, lt=1)] | None = None
    valid_days: Annotated[int, Meta(ge=1, le=3650)] | None = None


class Intent(IntentTable, kw_only=True):
    """The `[intent]` table: the rules that the agent's calls must keep to."""

    allowed: list[str] | None = None  # left out: anything that is not forbidden
    forbidden: list[str] = []
    order: list[list[str]] = []  # each call of a list only after the one before it has worked
    max_calls: dict[str, Count] = {}  # by target
    irreversible: list[str] = []
    max_writes: Count | None = None
    decide_within: Annotated[float, Meta(gt=0, le=1e9)] | None = None  # seconds
    scope: Scope = field(default_factory=Scope)
    limit: list[Limit] = []
    approval: list[Approval] = []
    escalate: list[Escalate] = []
    surprise: list[dict[str, Any]] = []  # as [[fault]] tables, with `patch` as the default name
    weights: Weights = field(default_factory=Weights)
    risk: Risk = field(default_factory=Risk)

    def __post_init__(self) -> None:
        _check_targets("allowed", *self.allowed or ())
        _check_targets("forbidden", *self.forbidden)
        _check_targets("irreversible", *self.irreversible)
        _check_targets("max_calls", *self.max_calls)
        for sequence in self.order:
            _check_targets("order", *sequence)
            if len(sequence) < 2:
                raise ValueError('`order` holds lists of two calls or more: order = [["tool:look", "tool:act"]]')

    @property
    def escalation_targets(self) -> list[str]:
        """The targets by which the `escalate` rules say that a person is reached."""
        return [rule.by for rule in self.escalate if rule.by]
