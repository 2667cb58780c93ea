"""Made-up runs of an agent whose code tripup knows, for tests of the history."""

from pathlib import Path

from msgspec.structs import replace
from support.filed import events, history, trial

from tripup.core.events import BaselineReady, Planned
from tripup.core.verdicts import failing_on
from tripup.store.catalog.event_writer import EventWriter
from tripup.store.catalog.store import Catalog, Run


def file_version(catalog, build, code, trials, agent="shop", fail_on=None, finished=True, baseline=None, **about):
    """Files a run of the agent as its file `code` makes it, and returns the run's id."""
    trials = [failing_on(fail_on, replace(one, scenario=agent)) for one in trials]
    stream = events(trials, baseline=baseline or history(), **about)
    writer = EventWriter(catalog, Path(), build)
    with catalog.database.writing():
        for event in stream if finished else stream[:-1]:
            if isinstance(event, BaselineReady | Planned):
                event = replace(event, scenario=replace(event.scenario, id=agent, agent=agent))
            if isinstance(event, BaselineReady):
                event = replace(event, code={f"{agent}.py": code})
            writer(event)
    return writer.run.id


def file_job(catalog: Catalog, build, outcome="recovered"):
    """Files a real job as `tripup rescue` does, with no fingerprint, and returns its id."""
    job = trial("quota", outcome, kind="rescue", scenario="rescue-shop")
    started, ready, *_ = events([job])
    catalog.put_run(Run(id=started.run, started=started.started, build=build, finished=True))
    catalog.put_scenario(started.run, replace(ready.scenario, id=job.scenario, agent="shop (rescue)"))
    catalog.put_trial(started.run, job, None)
    return started.run
