"""Renders the catalog as a static site with no script, for `tripup publish`."""

from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import unquote

from msgspec.structs import replace

from tripup.report import builds
from tripup.report.build_history import BuildHistory
from tripup.report.pages.site import MARK, PAGES, Publication, Site
from tripup.store.catalog import transfer
from tripup.store.catalog.store import Catalog, Run
from tripup.store.gate_record import FORMAT, NOTE_KIND, GateRecord


def runs_to_publish(catalog: Catalog, labels: list[str]) -> list[Run]:
    """Returns the runs that hold the latest result of some case of these builds, oldest first."""
    wanted = {case.run for build in builds.each(catalog, labels) for case in build.cases.values()}
    return [run for run in catalog.runs() if run.id in wanted]


def pages(
    catalog: Catalog, runs: list[Run], publication: Publication, edit: Callable[[Any], Any]
) -> Iterator[tuple[str, str]]:
    """Yields the name and the text of each file, made from records that passed through `edit`.

    No failure is accepted here, so a reader sees them all.
    """
    with transfer.temporary_catalog() as public:
        for run in runs:
            transfer.copy_run(catalog, public, run, edit)
            record = catalog.notes.get(NOTE_KIND, run.id, GateRecord, format=FORMAT)
            if record:  # it decides that run's verdict
                public.notes.put(NOTE_KIND, run.id, edit(replace(record, jobs=[], services=[])), format=FORMAT)
        site = Site(public, publication=publication)
        yield site.stylesheet, f"/* {MARK} */\n{site.style}"
        # The builds keep their order, which the runs that are left out may have decided.
        published = {run.build for run in runs}
        labels = [label for label in builds.labels(catalog) if label in published]
        site.history = BuildHistory(builds.each(public, labels))
        yield "index.html", site.home_page()
        for point in site.trend:
            yield site.links.build(point.build.label), site.build_page(point.build)
        for name in PAGES:
            yield f"{name}.html", site.render(f"{name}.html")
        for run in public.runs():
            yield unquote(site.links.run(run.id)), site.run_page(run)
            for trial in public.trials(run.id):
                yield unquote(site.links.trial(run.id, trial.index)), site.trial_page(run, trial)
