"""What stands behind the page's WebMCP tools, in static/agent-tools.js. They read and propose. None decides."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
from aiohttp import web

from tripup.core.findings import main_finding
from tripup.core.verdicts import Trial
from tripup.errors import TripupError
from tripup.report import timeline
from tripup.report.pages.rescues import JobView
from tripup.report.pages.routes import ROOT, with_site
from tripup.report.pages.site import Site
from tripup.rescue import jobs, proposals
from tripup.rescue import timeline as story
from tripup.rescue.entries import Started
from tripup.rescue.record import JobRecord
from tripup.rescue.suggestion import suggest

routes = web.RouteTableDef()
_MOST_RUNS, _MOST_TRIALS, _MOST_JOBS = 20, 100, 10  # an agent's context is small


class Input(msgspec.Struct, forbid_unknown_fields=True):
    run: str = ""
    id: str = ""
    alternate: str = ""
    reason: str = ""


def read_catalog(site: Site, root: Path, asked: Input) -> dict[str, Any]:
    runs, counts = site.catalog.runs(with_trials=True), site.catalog.counts()
    chosen = next((run for run in reversed(runs) if run.id == asked.run or not asked.run), None)
    if asked.run and chosen is None:
        raise TripupError(f'there is no run "{asked.run}". Leave `run` out to list them.')
    failing = [trial for trial in site.catalog.trials(chosen.id) if trial.passed is False] if chosen else []
    return {
        "runs": [
            {"id": run.id, "build": run.build, "trials": counts[run.id][0], "failed": counts[run.id][1]}
            for run in reversed(runs[-_MOST_RUNS:])
        ],
        "run": chosen and chosen.id,
        "failures": [_in_brief(trial) for trial in failing[:_MOST_TRIALS]],
        "jobs": [_job_in_brief(job) for job in site.rescues.latest(_MOST_JOBS)],
    }


def inspect_failure(site: Site, root: Path, asked: Input) -> dict[str, Any]:
    if job := site.rescues.job(asked.id):
        moments = story.timeline(job.record) if job.record else []
        return _job_in_brief(job) | {"timeline": [moment._asdict() for moment in moments]}
    catalog, found = site.catalog, site.catalog.find_trial(asked.id)
    history = catalog.find_history(found.run, found.trial.index)
    told = timeline.render(found.trial, history, catalog.find_baseline(found.run, found.trial.scenario))
    return _in_brief(found.trial) | {"findings": msgspec.to_builtins(found.trial.findings), "timeline": told}


def propose_rescue(site: Site, root: Path, asked: Input) -> dict[str, Any]:
    record = JobRecord(jobs.find(root, asked.id or None))
    proposal = suggest(root, record, asked.alternate, asked.reason, "a browser agent")
    return proposals.as_json(record, proposal) | {"next": "A person must decide. Nothing is sent until they approve."}


_TOOLS: dict[str, Callable[[Site, Path, Input], dict[str, Any]]] = {
    tool.__name__: tool for tool in (read_catalog, inspect_failure, propose_rescue)
}


@routes.post(f"/tools/{{name:{'|'.join(_TOOLS)}}}")
async def call_tool(request: web.Request) -> web.Response:
    """The browser does not check an input against its schema, and hides what a tool throws. So errors are results."""
    tool, root = _TOOLS[request.match_info["name"]], request.app[ROOT]
    try:
        asked = msgspec.json.decode(await request.read(), type=Input)
        return web.json_response(await with_site(request, lambda site: tool(site, root, asked)))
    except (TripupError, msgspec.DecodeError) as error:
        return web.json_response({"error": str(error)})


def _in_brief(trial: Trial) -> dict[str, Any]:
    finding = main_finding(trial).message if trial.findings else ""
    return {"id": trial.id, "outcome": trial.outcome, "fault": trial.spec, "finding": finding}


def _job_in_brief(job: JobView) -> dict[str, Any]:
    if job.record is None:
        return {"id": job.id, "state": job.state, "error": job.broken}
    alternates = [alternate.name for started in job.record.all(Started)[-1:] for alternate in started.alternates]
    waiting = [proposals.as_json(job.record, proposal) for proposal in proposals.undecided(job.record)]
    return {"id": job.id, "state": job.state, "done": job.progress, "alternates": alternates, "proposals": waiting}
