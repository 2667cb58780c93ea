"""Records each time that a build was run on a scenario.

Attempts are stored as notes, so that pruning cannot hide one.
"""

from msgspec import Struct

from tripup.store.catalog.store import Catalog, Run

_KIND = "attempt"


class Attempt(Struct):
    """One run of a build on a scenario."""

    run: str
    started: str
    seed: int


def _note_kind(run: Run) -> str:
    """Returns the prefix of the run's notes.

    It holds the shard, since the shards of one plan are not attempts at one another.
    """
    return f"{_KIND} {run.build} {run.shard}".strip()


def record_attempt(catalog: Catalog, run: Run, scenario: str) -> None:
    """Records that the run has attempted the scenario, unless that is already recorded."""
    catalog.notes.put(f"{_note_kind(run)} {scenario}", run.id, Attempt(run.id, run.started, run.seed), replace=False)


def attempts(catalog: Catalog, run: Run, scenarios: list[str]) -> list[Attempt]:
    """Returns every run of this run's build on any of these scenarios, finished or not, oldest first."""
    found: dict[str, Attempt] = {}
    for scenario in scenarios:
        found |= catalog.notes.all(f"{_note_kind(run)} {scenario}", Attempt)
    return sorted(found.values(), key=lambda attempt: attempt.started)
