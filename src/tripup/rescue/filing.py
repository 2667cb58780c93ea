"""Files a job in the catalog, as a run of one trial, and finds how long an earlier run of it was."""

from tripup.catalog.filing import default_build
from tripup.catalog.store import Catalog, Run
from tripup.engine.lab import Lab
from tripup.history.calls import FaultRecord, History
from tripup.history.verdicts import Baseline, Finding, Outcome, Scenario, Trial
from tripup.recording.masks import digest_of
from tripup.rescue import jobs, seal, story
from tripup.rescue.record import Record

_OUTCOMES = {
    "completed": (Outcome.RECOVERED, True),
    "stopped": (Outcome.ESCALATED, True),
    "failed": (Outcome.CRASHED, False),
    "interrupted": (Outcome.INCONCLUSIVE, None),
}


def _scenario_id(lab: Lab) -> str:
    """Apart from the sweeps of the same command, whose verdicts are about the agent alone."""
    return f"rescue-{lab.settings.jobs[0].identity(lab.secrets)}"


def file(lab: Lab, record: Record, history: History | None, drill: list[FaultRecord], whole: bool) -> None:
    """`history` is the agent's last start; `whole`, if that was the entire job."""
    ended, opened, job = jobs.ending(record), record.opened, lab.settings.jobs[0]
    assert ended
    seal.put(lab.root, record)
    outcome, passed = _OUTCOMES["interrupted" if ended.ending == "completed" and ended.why else ended.ending]
    told = [moment for moment in story.timeline(record) if moment.label not in ("started", "drill", "done")]
    findings = [Finding("rescue", None, f"{moment.label}: {moment.text}") for moment in told[:-1]]
    if outcome is not Outcome.RECOVERED:
        findings.insert(0, Finding("rescue", None, ended.why, outcome, fix=f"tripup resume {record.job}"))
    scenario = Scenario(
        id=_scenario_id(lab),
        agent=f"{opened.agent} (rescue)",
        task=lab.secrets.hide(job.task_text),
        command=opened.command,
        planned=1,
        limits=story.limits(record),
    )
    if history:
        asked, used = len(history.model_calls), len(history.tool_calls)
        scenario.baseline = Baseline(answer=history.answer, effects=history.effects, model_calls=asked, tool_calls=used)
    with Catalog.open(lab.root) as catalog, catalog.database.writing():
        earlier = catalog.trial_at(record.job, 0)
        trial = Trial(
            id=digest_of(scenario.id, opened.drill)[:12],
            digest=record.hashes[-1][:16],
            outcome=outcome,
            passed=passed,
            faults=drill or (earlier.faults if earlier else []),
            findings=findings,
            exit_code=ended.exit_code,
            effects=history.effects if history else [],
            answer=history.answer if history else "",
            kind="rescue",
            scenario=scenario.id,
            spec=opened.drill,
        )
        run = catalog.run(record.job) or Run(id=record.job, started=opened.at, build=default_build(lab.root))
        run.finished = True
        catalog.put_run(run)
        is_measure = history and whole and outcome is Outcome.RECOVERED
        good = History(calls=[call for call in history.calls if not call.failed]) if history and is_measure else None
        catalog.put_scenario(run.id, scenario, good)
        catalog.put_trial(run.id, trial, history)


def earlier_run(lab: Lab) -> History | None:
    """The latest whole run of this command: a rescue that completed, or a sweep's baseline."""
    ids = (_scenario_id(lab), lab.settings.jobs[0].identity(lab.secrets))
    with Catalog.open(lab.root) as catalog:
        found = (catalog.find_baseline(run.id, id) for run in reversed(catalog.runs()) for id in ids)
        return next(filter(None, found), None)
