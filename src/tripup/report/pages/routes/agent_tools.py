"""Serves the page's WebMCP tools, which static/agent-tools.js registers. They read and propose, and none decides."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import msgspec
from aiohttp import web

from tripup.core.findings import main_finding
from tripup.core.verdicts import Trial
from tripup.errors import TripupError
from tripup.report import builds, diff
from tripup.report.builds import Build
from tripup.report.pages.rescues import JobView
from tripup.report.pages.routes import ROOT, with_site
from tripup.report.pages.site import Site
from tripup.report.problems import badness
from tripup.report.timeline import render
from tripup.rescue import jobs, proposals, timeline
from tripup.rescue.entries import Started
from tripup.rescue.record import JobRecord
from tripup.rescue.suggestion import suggest

routes = web.RouteTableDef()
# Lists are kept short, since an agent's context is small.
_MOST_RUNS = 20
_MOST_TRIALS = 100
_MOST_JOBS = 10


class Input(msgspec.Struct, forbid_unknown_fields=True):
    """The arguments of a tool call. Each tool uses some of them."""

    run: str = ""
    id: str = ""
    index: Annotated[int, msgspec.Meta(ge=0, le=2**32)] | None = None
    alternate: str = ""
    reason: str = ""


def read_catalog(site: Site, root: Path, arguments: Input) -> dict[str, Any]:
    """Lists the latest runs and real jobs, and the failures and changes of the named run or else the latest build."""
    runs = site.catalog.runs(with_trials=True)
    counts = site.catalog.counts()
    found: dict[str, Any] = {
        "runs": [
            {"id": run.id, "build": run.build, "trials": counts[run.id][0], "failed": counts[run.id][1]}
            for run in reversed(runs[-_MOST_RUNS:])
        ],
        "run": None,
        "failures": [],
        "jobs": [_job_summary(job) for job in site.rescues.latest(_MOST_JOBS)],
    }
    if arguments.run:
        run = next((run for run in runs if run.id == arguments.run), None)
        if run is None:
            raise TripupError(f'there is no run "{arguments.run}". Leave `run` out to list them.')
        build = builds.of_runs(site.catalog, run.build, [run])
        return found | {"run": run.id} | _results(site, build, build)
    if runs:
        run = builds.last_test_run(site.catalog)
        build = site.history.builds[run.build]
        return found | {"run": run.id} | _results(site, build, site.history.standing(build) if build.tests else build)
    return found


def _results(site: Site, build: Build, known: Build) -> dict[str, Any]:
    """Returns what fails of all that is `known` of a build, worst first, and what changed in the build."""
    failing = [case for case in known.cases.values() if case.trial.passed is False]
    failing.sort(key=lambda case: badness(case.trial))
    failures = []
    for case in failing[:_MOST_TRIALS]:
        first_seen = site.history.lifetime((case.trial.id, case.trial.model)).first_seen
        failures.append(
            _trial_summary(case.trial) | {"run": case.run, "index": case.trial.index, "first_seen": first_seen}
        )
    results: dict[str, Any] = {"build": build.label, "failures": failures}
    changes = site.history.changes(build)
    if changes is None:
        return results
    lists = {"regressions": changes.regressed, "fixed": changes.changes["fixed"]}
    entries = {name: list(map(diff.entry, found[:_MOST_TRIALS])) for name, found in lists.items()}
    return results | dict(msgspec.to_builtins(entries))


def inspect_failure(site: Site, root: Path, arguments: Input) -> dict[str, Any]:
    """Returns the timeline of the real job with this id, or else the findings and the timeline of the trial."""
    job = site.rescues.job(arguments.id)
    if job:
        moments = timeline.timeline(job.record) if job.record else []
        return _job_summary(job) | {"timeline": [moment._asdict() for moment in moments]}
    if arguments.run:
        stored = site.catalog.find_trial_of_run(arguments.id, arguments.run, arguments.index)
    else:
        stored = site.catalog.find_trial(arguments.id)
    trial = stored.trial
    history = site.catalog.find_history(stored.run, trial.index)
    baseline = site.catalog.find_baseline(stored.run, trial.scenario)
    text = render(trial, history, baseline)
    return _trial_summary(trial) | {"findings": msgspec.to_builtins(trial.findings), "timeline": text}


def propose_rescue(site: Site, root: Path, arguments: Input) -> dict[str, Any]:
    """Proposes that a job switch to one of its alternates. A person must then approve it."""
    record = JobRecord(jobs.find(root, arguments.id or None))
    proposal = suggest(root, record, arguments.alternate, arguments.reason, "a browser agent")
    return proposals.as_json(record, proposal) | {"next": "A person must decide. Nothing is sent until they approve."}


_TOOLS: dict[str, Callable[[Site, Path, Input], dict[str, Any]]] = {
    tool.__name__: tool for tool in (read_catalog, inspect_failure, propose_rescue)
}


@routes.post(f"/tools/{{name:{'|'.join(_TOOLS)}}}")
async def call_tool(request: web.Request) -> web.Response:
    """Runs the named tool on the request's JSON.

    Errors are returned as results, since the browser does not check an input against its schema, and hides what a tool
    throws.
    """
    tool = _TOOLS[request.match_info["name"]]
    root = request.app[ROOT]
    try:
        arguments = msgspec.json.decode(await request.read(), type=Input)
        return web.json_response(await with_site(request, lambda site: tool(site, root, arguments)))
    except (TripupError, msgspec.DecodeError) as error:
        return web.json_response({"error": str(error)})


def _trial_summary(trial: Trial) -> dict[str, Any]:
    finding = main_finding(trial).message if trial.findings else ""
    return {"id": trial.id, "outcome": trial.outcome, "fault": trial.spec, "finding": finding}


def _job_summary(job: JobView) -> dict[str, Any]:
    if job.record is None:
        return {"id": job.id, "state": job.state, "error": job.error}
    starts = job.record.all(Started)
    alternates = []
    if starts:
        alternates = [alternate.name for alternate in starts[-1].alternates]
    waiting = [proposals.as_json(job.record, proposal) for proposal in proposals.undecided(job.record)]
    return {"id": job.id, "state": job.state, "done": job.progress, "alternates": alternates, "proposals": waiting}
