"""Compares each of the last few builds with the one before it."""

from collections import Counter

from msgspec import Struct

from tripup.core.verdicts import Outcome
from tripup.report import builds, diff
from tripup.store.catalog.store import Catalog, Run

_MOST_BUILDS = 12


class Point(Struct):
    """One build's results, and what changed since the build before it."""

    label: str
    last_run: Run
    tally: Counter[Outcome]
    failing: int
    regressions: int = 0
    fixed: int = 0
    causes: list[str] = []


def points(catalog: Catalog) -> list[Point]:
    """Returns a point for each of the last few builds, oldest first."""
    found = []
    previous = None
    # One more build is read than is shown, so that the oldest has one to be compared with.
    for build in builds.each(catalog, builds.labels(catalog)[-_MOST_BUILDS - 1 :]):
        failing = sum(case.trial.passed is False for case in build.cases.values())
        point = Point(build.label, build.runs[-1], build.tally, failing)
        if previous:
            change = diff.compare(previous, build)
            point.regressions = change.regressions
            point.fixed = len(change.changes["fixed"])
            point.causes = [cause.text for cause in change.causes]
        found.append(point)
        previous = build
    return found[-_MOST_BUILDS:]
