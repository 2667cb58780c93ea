"""Records of why a trial went as it did, and of who settled a gray case."""

from typing import Literal

from msgspec import Struct

Layer = Literal["sdk", "framework", "tool-code", "agent-code", "model"]
Reversibility = Literal["reversible", "irreversible", "unknown"]


class Moment(Struct, frozen=True):
    """A step of a run, with a description of what happened at it."""

    step: int  # for a trace, the index of a message
    what: str


class Harm(Struct, kw_only=True):
    """What one write that should not have been made affected, and whether it can be undone."""

    step: int
    target: str
    resources: list[str] = []  # "order_id A1001"
    amounts: dict[str, float] = {}  # by field, as written
    excess: dict[str, float] = {}  # by field, beyond what was intended; negative where it fell short
    reversibility: Reversibility = "unknown"
    because: str = ""  # the grounds for `reversibility`


class Diagnosis(Struct, kw_only=True):
    """The explanation of a trial: how it failed, where that began, which layer is at fault, and the harm done."""

    summary: str = ""
    mode: str = ""  # the failure mode, from grading.diagnosis.taxonomy
    mast: str = ""  # its class in the MAST taxonomy: "FM-3.2 No or incomplete verification"
    origin: Moment | None = None  # the first step that carried the bad value, or else where the failure began
    noticed: Moment | None = None  # the first sign that the agent saw the failure
    decided: Moment | None = None
    gave_up: Moment | None = None
    layer: Layer | None = None  # only where the evidence shows it
    layer_evidence: str = ""
    harms: list[Harm] = []
    early_writes: list[Moment] = []  # irreversible, and made before a step that could still fail


class Review(Struct, kw_only=True):
    """A person's or a model's decision on a gray case, which is a trial that the checks could not settle."""

    by: str
    at: str  # RFC 3339
    by_model: bool = False
    doubts: list[str] = []  # the checks that were unsure
    upheld: bool = False  # a doubt was found to be true
    note: str = ""
    quote: str = ""  # the text that a model cited as its evidence
