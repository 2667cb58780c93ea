"""Sums up each of the last few builds, for the table that compares them."""

from typing import NamedTuple

from tripup.report.build_history import BuildHistory
from tripup.report.builds import Build
from tripup.report.comparison import Diff

_MOST_BUILDS = 12


class Point(NamedTuple):
    """All that is known of one build, and what changed with it."""

    build: Build
    tried: int  # of its cases; the others are known from the same code in earlier builds
    changes: Diff | None


def points(history: BuildHistory) -> list[Point]:
    """Returns a point for each of the last few builds, newest first."""
    found = []
    for build in reversed(history.tested[-_MOST_BUILDS:]):
        known = history.standing(build)
        found.append(Point(known, len(build.tests), history.changes(known)))
    return found
