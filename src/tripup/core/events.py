"""What the engine yields. The console, the catalog and every report are handlers of this stream."""

from typing import Any

from msgspec import Struct

from tripup.core.calls import History
from tripup.core.verdicts import Scenario, Trial


class RunStarted(Struct):
    run: str
    seed: int
    started: str  # RFC 3339
    settings: dict[str, Any]  # what the engine needs to run one of these trials again; holds no secret
    shard: str = ""


class Notice(Struct):
    """Something that the user should know, such as why the run is cold."""

    text: str


class BaselineReady(Struct):
    scenario: Scenario
    history: History


class PlannedTrial(Struct):
    id: str
    spec: str
    where: str


class Planned(Struct):
    scenario: Scenario  # now with `planned`, `left_out` and `limits`
    trials: list[PlannedTrial]
    budget: int = 0  # of a search, which cannot name its trials beforehand
    title: str = ""  # where a scenario is planned in parts


class TrialFinished(Struct):
    """Trials finish in any order. (id, model, repeat) is unique in a run, and so is `index`."""

    trial: Trial
    history: History


class Explored(Struct):
    scenario: Scenario  # now with `exploration`


class RunFinished(Struct):
    upstream_calls: int
    upstream_tokens: int


Event = RunStarted | Notice | BaselineReady | Planned | TrialFinished | Explored | RunFinished
