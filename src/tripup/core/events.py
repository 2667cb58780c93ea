"""The events that the engine yields. The console, the catalog and every report are handlers of this stream."""

from typing import Any

from msgspec import Struct

from tripup.core.calls import History
from tripup.core.estimate import Estimate
from tripup.core.verdicts import Scenario, Trial


class RunStarted(Struct):
    """The first event of a run."""

    run: str
    seed: int
    started: str  # RFC 3339
    settings: dict[str, Any]  # what the engine needs to run one of these trials again; holds no secret
    shard: str = ""


class Notice(Struct):
    """Something that the user should know, such as why the run is cold."""

    text: str


class BaselineReady(Struct):
    """The event that carries a scenario's baseline, which is its run with no fault."""

    scenario: Scenario
    history: History
    code: dict[str, str] = {}  # a digest of each file of the agent's own code


class PlannedTrial(Struct):
    """A trial that is yet to run."""

    id: str
    spec: str  # the --fault value
    where: str  # the calls that it hits, in words


class Planned(Struct):
    """The event that lists the trials that a scenario will run."""

    scenario: Scenario  # with `planned`, `left_out` and `limits` filled in
    trials: list[PlannedTrial]
    budget: int = 0  # of a search, which cannot name its trials beforehand
    title: str = ""  # where a scenario is planned in parts
    estimate: Estimate | None = None  # of these trials


class TrialFinished(Struct):
    """The event that carries a judged trial and its history.

    Trials finish in any order. (id, model, repeat) is unique in a run, and so is `index`.
    """

    trial: Trial
    history: History


class Explored(Struct):
    """The event that carries what a search or a soak found out about a scenario."""

    scenario: Scenario  # with `exploration` or `soak` filled in


class RunFinished(Struct):
    """The last event of a run, with what the run used of the real upstreams."""

    upstream_calls: int
    upstream_tokens: int


Event = RunStarted | Notice | BaselineReady | Planned | TrialFinished | Explored | RunFinished
