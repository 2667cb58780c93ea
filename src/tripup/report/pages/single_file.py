"""`--html`: a run as one page that needs nothing else."""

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


def dump(catalog: Catalog, summary: Summary) -> list[bytes]:
    view = RunView(catalog, summary)
    timelines: dict[int, str] = {}
    site = Site(catalog, Anchors(summary.run.id, timelines), accepted=summary.acceptances)
    room = _MOST_CHARACTERS
    for trial in _by_interest(view):
        if room < 0 or len(timelines) == _MOST_TIMELINES:
            break
        if trial.index not in timelines:
            timelines[trial.index] = site.render("trial-body.html", view=TrialView(catalog, summary.run, trial))
            room -= len(timelines[trial.index])
    return [site.render("run.html", view=view, timelines=list(timelines.items())).encode()]


def _by_interest(view: RunView) -> Iterator[Trial]:
    summary = view.summary
    yield from (one.example for one in summary.problems + summary.inconclusive + summary.warnings + summary.accepted)
    yield from view.to_review[:50]
    cells = [cell for one in view.heat_maps for row in one.rows for cell in row.cells.values()]
    yield from (cell.worst for cell in sorted(cells, key=lambda cell: not cell.failed))
    yield from view.trials
