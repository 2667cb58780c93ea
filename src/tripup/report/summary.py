"""One run, summed up. The console, Markdown, JUnit and HTML all start from this."""

from collections import Counter
from collections.abc import Iterable

from msgspec import Struct, to_builtins

from tripup.config.gate import Threshold
from tripup.core import words
from tripup.core.changes import SandboxMode
from tripup.core.findings import main_finding
from tripup.core.text import count
from tripup.core.verdicts import Baseline, Outcome, Report, Scenario, Trial
from tripup.report import explanations, gate
from tripup.report.accepted import Acceptances, Accepted
from tripup.report.overfitting import OverfittingCheck, guard
from tripup.report.problems import FailureGroup, Grouping, warnings
from tripup.report.statistics import Statistics, measure
from tripup.store.catalog.store import Catalog, Run
from tripup.store.gate_record import FORMAT, NOTE, GateRecord


class Summary(Struct, kw_only=True):
    run: Run
    scenarios: list[Scenario]
    tally: Counter[Outcome]
    standings: Counter[gate.Standing]
    problems: list[FailureGroup]  # the failures that nobody accepted
    accepted: list[FailureGroup]
    fixed: list[Accepted]  # accepted once, and passing now
    warnings: list[FailureGroup]
    inconclusive: list[FailureGroup]
    statistics: Statistics
    thresholds: list[gate.ThresholdResult]
    acceptances: Acceptances
    models: list[str]
    guard: OverfittingCheck
    reviewers: Counter[tuple[str, bool]]  # gray cases, by who settled them and whether they failed
    real_job: Trial | None = None  # of a run of `tripup rescue`
    release: GateRecord | None = None  # of a run of `tripup gate`, which decides it

    @property
    def exit_code(self) -> int:
        if self.release:
            return self.release.exit_code
        if self.real_job and self.real_job.outcome is Outcome.ESCALATED:  # it waits for a person
            return 3
        met = [threshold.met for threshold in self.thresholds]
        if self.problems or False in met:
            return 1
        return 3 if self.inconclusive or None in met or not self.run.finished else 0

    @property
    def label(self) -> str:
        return {0: "PASS", 1: "FAIL", 3: "UNSURE"}[self.exit_code]

    @property
    def verdict(self) -> str:
        if self.real_job:
            is_done = self.real_job.outcome is Outcome.RECOVERED
            return "the job completed" if is_done else f"the job is not done: {main_finding(self.real_job).message}"
        failed, accepted = self.standings["failed"], self.standings["accepted"]
        met = Counter(threshold.met for threshold in self.thresholds)
        new = " new or worse" if accepted or self.fixed else ""
        parts = {
            f"{count(len(self.problems), 'problem')} in {count(failed, f'{new} failing trial'.strip())}": failed,
            f"nothing{new or ' failed'}": not failed and not met[False],
            f"{count(met[False], 'threshold')} missed": met[False],
            f"{count(met[None], 'threshold')} undecided": met[None],
            f"{self.standings['inconclusive']:,} inconclusive": self.standings["inconclusive"],
            count(accepted, "accepted failure"): accepted,
            f"{len(self.fixed):,} fixed": self.fixed,
            "the run did not finish": not self.run.finished,
        }
        said = ", ".join(text for text, applies in parts.items() if applies)
        return f"{self.release.verdict}: {said}" if self.release else said

    @property
    def question(self) -> str:
        agents = words.listed(dict.fromkeys(scenario.agent for scenario in self.scenarios), 3) or "the agent"
        if self.real_job:
            return f"Did {agents} finish its job, with no call bought and no write made twice? This was a real job."
        if any(scenario.soak for scenario in self.scenarios):
            return f"Over many turns, does {agents} go on giving right answers? Asked with seed {self.run.seed}."
        tasks = count(len({scenario.task for scenario in self.scenarios}), "task")
        return (
            f"When a dependency fails at a known point, does {agents} recover or say that it could not, and do no "
            f"harm? Asked in {count(self.tally.total(), 'trial')} on {tasks}, with seed {self.run.seed}."
        )

    @property
    def inputs(self) -> list[str]:
        lines = [
            f"{words.scenario_name(one)} (baseline: {words.baseline_line(one.baseline)})" for one in self.scenarios
        ]
        return [f"models that answered: {words.listed(self.models)}", *lines] if self.models else lines

    @property
    def limits(self) -> list[str]:
        """What was replayed, contained or not tried."""
        limits = explanations.settled_lines(self.reviewers) + words.limits_of(self.scenarios)
        if self.run.shard:
            limits.append(f"this is shard {self.run.shard}; `tripup merge` joins the shards' reports")
        if self.statistics.repeats == 1 and self.tally[Outcome.RECOVERED]:
            limits.append("each recovery was seen once")
        return limits


def summarize(
    catalog: Catalog, run: Run, accepted: Acceptances | None = None, thresholds: Iterable[Threshold] = ()
) -> Summary:
    release = catalog.notes.get(NOTE, run.id, GateRecord, format=FORMAT)
    accepted = {} if release else accepted or {}
    tally: Counter[Outcome] = Counter()
    standings: Counter[gate.Standing] = Counter()
    groups = {name: Grouping() for name in ("failed", "accepted", "inconclusive", "warned")}
    fixed: dict[tuple[str, str], bool] = {}
    reviewers: Counter[tuple[str, bool]] = Counter()
    real_job = None
    for trial in catalog.trials(run.id):
        real_job = trial if trial.kind == "rescue" else None
        standing = gate.standing(trial, accepted)
        tally[trial.outcome] += 1
        standings[standing] += 1
        if trial.review:
            reviewers[explanations.reviewer(trial.review), trial.review.upheld] += 1
        if standing != "passed":
            groups[standing].add(trial)
        for finding in warnings(trial):
            groups["warned"].add(trial, finding)
        if (key := (trial.id, trial.model)) in accepted:
            fixed[key] = fixed.get(key, True) and standing == "passed"
    statistics = measure(catalog.trials(run.id, by_case=True))
    return Summary(
        run=run,
        scenarios=catalog.scenarios(run.id),
        tally=tally,
        standings=standings,
        problems=groups["failed"].worst_first(),
        accepted=groups["accepted"].worst_first(),
        fixed=[accepted[key] for key, passed in fixed.items() if passed],
        warnings=groups["warned"].worst_first(),
        inconclusive=groups["inconclusive"].worst_first(),
        statistics=statistics,
        # A shard holds too few of the trials to judge a rate on: `tripup merge` does that.
        thresholds=[] if run.shard else [gate.judge(threshold, statistics) for threshold in thresholds],
        acceptances=accepted,
        real_job=real_job,
        release=release,
        guard=guard(catalog, run),
        reviewers=reviewers,
        models=sorted({model for one in catalog.fingerprints(run.id).values() for model in one.models}),
    )


def conclusions(summary: Summary) -> dict[str, object]:
    """The keys of the JSON report that are worked out from its trials, and never read back."""
    problems = [
        {"outcome": one.outcome, "check": one.finding.check, "trials": one.trials, "example": one.example.id}
        for one in summary.problems
    ]
    verdict = {
        "exit_code": summary.exit_code,
        "failed": summary.standings["failed"],
        "accepted": summary.standings["accepted"],
        "inconclusive": summary.standings["inconclusive"],
        "fixed": [entry.id for entry in summary.fixed],
        "thresholds": summary.thresholds,
    }
    if release := summary.release:
        verdict |= {
            "passed": release.passed,
            "date": release.date,
            "profile": release.profile,
            "phases": release.phases,
        }
    upstream = {"calls": summary.run.upstream_calls, "tokens": summary.run.upstream_tokens}
    return {
        "limits": summary.limits,
        "problems": problems,
        "gate": verdict,
        "guard": summary.guard,
        "upstream": upstream,
    }


def heading(catalog: Catalog, summary: Summary) -> Report:
    """The run's report, all but its trials."""
    run = summary.run
    return Report(
        run=run.id,
        seed=run.seed,
        baseline=summary.scenarios[0].baseline if summary.scenarios else Baseline(),
        scenarios=summary.scenarios,
        started=run.started,
        build=run.build,
        shard=run.shard,
        question=summary.question,
        fingerprint=to_builtins(catalog.fingerprints(run.id)),
        statistics=to_builtins(summary.statistics),
        sandbox=summary.scenarios[0].sandbox if summary.scenarios else SandboxMode(),
    )
