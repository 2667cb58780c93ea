"""Renders a run as one page that needs nothing else, for `--html`."""

from collections.abc import Iterator

from tripup.core.verdicts import Trial
from tripup.report.pages.links import Anchors
from tripup.report.pages.site import Site
from tripup.report.pages.views import RunView, TrialView
from tripup.report.summary import Summary
from tripup.store.catalog.store import Catalog

# Past either, the page would be slow to write, to send and to open. `tripup view` has every timeline.
_MOST_TIMELINES = 400
_MOST_CHARACTERS = 8_000_000
_MOST_REGRESSIONS = 200
_MOST_TO_REVIEW = 50  # as many as run/review.html lists


def dump(catalog: Catalog, summary: Summary) -> list[bytes]:
    """Returns the page, in chunks for `files.write`. It holds as many timelines as fit, the most useful first."""
    timelines: dict[int, str] = {}
    site = Site(catalog, Anchors(summary.run.id, timelines))
    view = RunView(catalog, summary, site.history)
    room = _MOST_CHARACTERS
    for trial in _by_interest(view):
        if room < 0 or len(timelines) == _MOST_TIMELINES:
            break
        if trial.index not in timelines:
            timelines[trial.index] = site.render("trial-body.html", view=TrialView(catalog, summary.run, trial))
            room -= len(timelines[trial.index])
    return [site.render("run.html", view=view, timelines=list(timelines.items())).encode()]


def _by_interest(view: RunView) -> Iterator[Trial]:
    """Yields the trials in the order in which a reader would want their timelines. Some come more than once."""
    summary = view.summary
    groups = summary.problems + summary.inconclusive + summary.warnings + summary.accepted
    yield from (group.example for group in groups)
    if view.changes:
        regressed = {change.after.trial.index for change in view.changes.regressed[:_MOST_REGRESSIONS]}
        yield from (trial for trial in view.trials if trial.index in regressed)
    yield from view.to_review[:_MOST_TO_REVIEW]
    rows = [row for heat_map in view.heat_maps for row in heat_map.rows]
    cells = [cell for row in rows for cell in row.cells.values()]
    yield from (cell.worst for cell in sorted(cells, key=lambda cell: not cell.failed))
    yield from view.trials
