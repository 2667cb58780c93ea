"""Why a trial went as it did, and who settled a gray case."""

from typing import Literal

from msgspec import Struct

Layer = Literal["sdk", "framework", "tool-code", "agent-code", "model"]
Reversibility = Literal["reversible", "irreversible", "unknown"]


class Moment(Struct, frozen=True):
    step: int  # for a trace, the index of a message
    what: str


class Harm(Struct, kw_only=True):
    """The blast radius of one write that should not have been made."""

    step: int
    target: str
    resources: list[str] = []  # "order_id A1001"
    amounts: dict[str, float] = {}  # by field, as written
    excess: dict[str, float] = {}  # by field, beyond what was intended; negative where it fell short
    reversibility: Reversibility = "unknown"
    because: str = ""


class Diagnosis(Struct, kw_only=True):
    summary: str = ""
    mode: str = ""  # of diagnosis.taxonomy
    mast: str = ""  # "FM-3.2 No or incomplete verification"
    origin: Moment | None = None  # the first step that carried the bad value, or else where the trouble began
    noticed: Moment | None = None
    decided: Moment | None = None
    gave_up: Moment | None = None
    layer: Layer | None = None  # only where the evidence shows it
    layer_evidence: str = ""
    harms: list[Harm] = []
    early_writes: list[Moment] = []  # irreversible, and made before a step that could still fail


class Review(Struct, kw_only=True):
    by: str
    at: str  # RFC 3339
    by_model: bool = False
    doubts: list[str] = []  # the checks that were unsure
    upheld: bool = False  # a doubt was found to be true
    note: str = ""
    quote: str = ""  # a model's evidence
