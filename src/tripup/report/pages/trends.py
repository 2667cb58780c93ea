"""The last few builds, each against the one before it."""

from collections import Counter

from msgspec import Struct

from tripup.core.verdicts import Outcome
from tripup.report import builds, diff
from tripup.store.catalog.store import Catalog, Run

_MOST_BUILDS = 12


class Point(Struct):
    label: str
    last_run: Run
    tally: Counter[Outcome]
    failing: int
    regressions: int = 0
    fixed: int = 0
    causes: list[str] = []


def points(catalog: Catalog) -> list[Point]:
    """Oldest first."""
    found = []
    previous = None
    for build in builds.each(catalog, builds.labels(catalog)[-_MOST_BUILDS - 1 :]):
        failing = sum(case.trial.passed is False for case in build.cases.values())
        point = Point(build.label, build.runs[-1], build.tally, failing)
        if previous:
            change = diff.compare(previous, build)
            point.regressions, point.fixed = change.regressions, len(change.changes["fixed"])
            point.causes = [cause.text for cause in change.causes]
        found.append(point)
        previous = build
    return found[-_MOST_BUILDS:]
