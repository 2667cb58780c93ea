"""Each time that a build was put to a scenario. These are notes, so that pruning cannot hide one."""

from msgspec import Struct

from tripup.store.catalog.store import Catalog, Run

_KIND = "attempt"


class Attempt(Struct):
    run: str
    started: str
    seed: int


def _kind(run: Run) -> str:
    """The shards of one plan are not attempts at one another."""
    return f"{_KIND} {run.build} {run.shard}".strip()


def note(catalog: Catalog, run: Run, scenario: str) -> None:
    catalog.notes.put(f"{_kind(run)} {scenario}", run.id, Attempt(run.id, run.started, run.seed), replace=False)


def attempts(catalog: Catalog, run: Run, scenarios: list[str]) -> list[Attempt]:
    """Every run of this run's build on any of these scenarios, finished or not, oldest first."""
    found: dict[str, Attempt] = {}
    for scenario in scenarios:
        found |= catalog.notes.all(f"{_kind(run)} {scenario}", Attempt)
    return sorted(found.values(), key=lambda attempt: attempt.started)
