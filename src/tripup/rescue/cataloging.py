"""Stores a job in the catalog as a run of one trial, and finds an earlier run of the same command."""

from tripup.core.calls import FaultRecord, History
from tripup.core.verdicts import Baseline, Finding, Outcome, Scenario, Trial, passes
from tripup.engine.context import RunContext
from tripup.rescue import chain_head, jobs, timeline
from tripup.rescue.entries import Ended
from tripup.rescue.record import JobRecord
from tripup.store.catalog.event_writer import default_build
from tripup.store.catalog.store import Catalog, Run
from tripup.store.recording.masks import digest_of

_OUTCOMES = {
    "completed": Outcome.RECOVERED,
    "stopped": Outcome.ESCALATED,
    "failed": Outcome.CRASHED,
    "interrupted": Outcome.INCONCLUSIVE,
}


def _scenario_id(context: RunContext) -> str:
    """Returns an id that differs from that of the command's sweeps, whose verdicts are about the agent alone."""
    return f"rescue-{context.settings.jobs[0].identity(context.secrets)}"


def store_job(
    context: RunContext, record: JobRecord, history: History | None, drill: list[FaultRecord], whole: bool
) -> None:
    """Stores a job that has ended. `history` is the agent's last start, and `whole` says if that was the entire job."""
    ended = jobs.ending(record)
    assert ended
    opened = record.opened
    chain_head.put(context.root, record)
    completed_with_warning = ended.ending == "completed" and ended.why
    outcome = Outcome.INCONCLUSIVE if completed_with_warning else _OUTCOMES[ended.ending]
    findings = _findings(record, ended, outcome)
    scenario = _scenario(context, record, history)
    with Catalog.open(context.root) as catalog, catalog.database.writing():
        earlier = catalog.trial_at(record.job, 0)
        trial = Trial(
            id=digest_of(scenario.id, opened.drill)[:12],
            digest=record.hashes[-1][:16],
            outcome=outcome,
            passed=passes(outcome),
            faults=drill or (earlier.faults if earlier else []),
            findings=findings,
            exit_code=ended.exit_code,
            effects=history.effects if history else [],
            answer=history.answer if history else "",
            kind="rescue",
            scenario=scenario.id,
            spec=opened.drill,
        )
        run = catalog.run(record.job) or Run(id=record.job, started=opened.at, build=default_build(context.root))
        run.finished = True
        catalog.put_run(run)
        baseline = None
        if history and whole and outcome is Outcome.RECOVERED:  # a later drill takes the job's length from it
            baseline = History(calls=[call for call in history.calls if not call.failed])
        catalog.put_scenario(run.id, scenario, baseline)
        catalog.put_trial(run.id, trial, history)


def _findings(record: JobRecord, ended: Ended, outcome: Outcome) -> list[Finding]:
    events = [event for event in timeline.timeline(record) if event.label not in ("started", "drill", "done")]
    # The last event is the ending, which the outcome already gives.
    findings = [Finding("rescue", None, f"{event.label}: {event.text}") for event in events[:-1]]
    if outcome is not Outcome.RECOVERED:
        findings.insert(0, Finding("rescue", None, ended.why, outcome, fix=f"tripup resume {record.job}"))
    return findings


def _scenario(context: RunContext, record: JobRecord, history: History | None) -> Scenario:
    scenario = Scenario(
        id=_scenario_id(context),
        agent=f"{record.opened.agent} (rescue)",
        task=context.secrets.hide(context.settings.jobs[0].task_text),
        command=record.opened.command,
        planned=1,
        limits=timeline.limits(record),
    )
    if history:
        scenario.baseline = Baseline(
            answer=history.answer,
            effects=history.effects,
            model_calls=len(history.model_calls),
            tool_calls=len(history.tool_calls),
        )
    return scenario


def earlier_run(context: RunContext) -> History | None:
    """Returns the latest whole run of this command: a rescue that completed, or a sweep's baseline."""
    ids = (_scenario_id(context), context.settings.jobs[0].identity(context.secrets))
    with Catalog.open(context.root) as catalog:
        for run in reversed(catalog.runs()):
            for scenario_id in ids:
                baseline = catalog.find_baseline(run.id, scenario_id)
                if baseline:
                    return baseline
    return None
