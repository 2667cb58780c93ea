"""Sums up one run. The console, Markdown, JUnit and HTML reports all start from its `Summary`."""

from collections import Counter
from collections.abc import Iterable, Iterator

from msgspec import Struct, to_builtins

from tripup.config.gate import Threshold
from tripup.core import words
from tripup.core.calls import History
from tripup.core.changes import SandboxMode
from tripup.core.findings import main_finding
from tripup.core.incident import PRODUCTION
from tripup.core.text import count
from tripup.core.verdicts import Baseline, Outcome, Report, Scenario, Trial
from tripup.report import explanations, gate
from tripup.report.accepted import Acceptances, Accepted
from tripup.report.changed_writes import ChangedBaseline, changed_baselines
from tripup.report.gate_phases import as_reviewed
from tripup.report.overfitting import OverfittingCheck, check_overfitting
from tripup.report.problems import FailureGroup, Grouping, warnings
from tripup.report.statistics import Statistics, measure
from tripup.store.catalog.store import Catalog, Run
from tripup.store.gate_record import FORMAT, NOTE_KIND, GateRecord


class Summary(Struct, kw_only=True):
    """Everything that a report says about a run as a whole: its problems, its figures and its verdict."""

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
    readers: Counter[tuple[str, str]]  # trials, by who read the answer and why no model did
    not_asked: list[int] = []  # of each trial that rejoined its baseline: the model calls that this saved
    incidents: list[tuple[Trial, History | None]] = []  # the trial of each; under `tripup reproduce`, with its history
    real_job: Trial | None = None  # of a run of `tripup rescue`
    gate_record: GateRecord | None = None  # of a run of `tripup gate`, which decides it

    @property
    def is_reproduction(self) -> bool:
        """Whether this is a run of `tripup reproduce`, and not one that is joined with a build's sweeps."""
        has_only_incidents = all(scenario.source == PRODUCTION for scenario in self.scenarios)
        return has_only_incidents and self.run.settings.get("command") == "reproduce"

    @property
    def changed_baselines(self) -> list[ChangedBaseline]:
        """The baselines whose writes are not the approved ones."""
        return changed_baselines(self.scenarios)

    @property
    def changed_writes(self) -> int:
        """How many of the baselines' writes are not the approved ones."""
        return sum(len(scenario.changed_writes) for scenario in self.scenarios)

    @property
    def exit_code(self) -> int:
        """0 if the run passed, 1 if it failed, and 3 if it is undecided."""
        if self.gate_record:
            return self.gate_record.exit_code
        if self.real_job and self.real_job.outcome is Outcome.ESCALATED:  # it waits for a person
            return 3
        met = [threshold.met for threshold in self.thresholds]
        if self.problems or self.changed_writes or False in met:
            return 1
        if self.inconclusive or None in met or not self.run.finished:
            return 3
        return 0

    @property
    def label(self) -> str:
        """The exit code as a word: PASS, FAIL or UNSURE."""
        return {0: "PASS", 1: "FAIL", 3: "UNSURE"}[self.exit_code]

    @property
    def verdict(self) -> str:
        """The result in one line, which follows the label."""
        if self.real_job:
            if self.real_job.outcome is Outcome.RECOVERED:
                return "the job completed"
            return f"the job is not done: {main_finding(self.real_job).message}"
        counts = ", ".join(self._verdict_parts())
        if self.gate_record:
            return f"{self.gate_record.verdict}: {counts}"
        return counts

    def _verdict_parts(self) -> Iterator[str]:
        if self.is_reproduction and self.incidents:
            yield from dict.fromkeys(trial.incident.headline for trial, _ in self.incidents if trial.incident)
        failed = self.standings["failed"]
        waived = sum(group.trials for group in self.accepted if group.example.passed is None)
        accepted = self.standings["accepted"] - waived
        inconclusive = self.standings["inconclusive"]
        met = Counter(threshold.met for threshold in self.thresholds)
        has_known_failures = accepted or self.fixed
        if self.changed_writes:
            yield f"{count(self.changed_writes, 'changed write')} not approved"
        if failed:
            noun = "new or worse failing trial" if has_known_failures else "failing trial"
            yield f"{count(len(self.problems), 'problem')} in {count(failed, noun)}"
        elif not (met[False] or self.changed_writes or (self.is_reproduction and self.incidents)):
            yield "nothing new or worse" if has_known_failures else "nothing failed"
        if met[False]:
            yield f"{count(met[False], 'threshold')} missed"
        if met[None]:
            yield f"{count(met[None], 'threshold')} undecided"
        if inconclusive:
            yield f"{inconclusive:,} inconclusive"
        if accepted:
            yield count(accepted, "accepted failure")
        if waived:
            yield f"{waived:,} accepted as inconclusive"
        if self.fixed:
            yield f"{len(self.fixed):,} fixed"
        if not self.run.finished:
            yield "the run did not finish"

    @property
    def question(self) -> str:
        """The question that the run was made to answer, and how it was asked."""
        agents = words.listed(dict.fromkeys(scenario.agent for scenario in self.scenarios), 3) or "the agent"
        if self.real_job:
            return f"Did {agents} finish its job, without repeating a model call or a write? This was a real job."
        if self.is_reproduction:
            return f"Under the failures of a production trace, does {agents} fail again?"
        if any(scenario.soak for scenario in self.scenarios):
            return f"Over many turns, does {agents} go on giving right answers? Asked with seed {self.run.seed}."
        tasks = count(len({scenario.task for scenario in self.scenarios}), "task")
        return (
            f"When a dependency fails at a known point, does {agents} recover or say that it could not, and do no "
            f"harm? Asked in {count(self.tally.total(), 'trial')} on {tasks}, with seed {self.run.seed}."
        )

    @property
    def inputs(self) -> list[str]:
        """Lines that name the models that answered, and each scenario with its baseline."""
        lines = []
        if self.models:
            lines.append(f"models that answered: {words.listed(self.models)}")
        for scenario in self.scenarios:
            lines.append(f"{words.scenario_name(scenario)} (baseline: {words.baseline_line(scenario.baseline)})")
        return lines

    @property
    def limits(self) -> list[str]:
        """Lines that say what was replayed, contained or not tried."""
        limits = explanations.reader_lines(self.readers) + explanations.settled_lines(self.reviewers)
        if self.not_asked:
            limits.insert(
                0,
                f"{count(sum(self.not_asked), 'model call')} in {count(len(self.not_asked), 'trial')} had rejoined the "
                "baseline, and got its reply; --exhaustive asks the model",
            )
        limits += words.limits_of(self.scenarios)
        if self.run.shard:
            limits.append(f"this is shard {self.run.shard}; `tripup merge` joins the shards' reports")
        if self.statistics.repeats == 1 and self.tally[Outcome.RECOVERED]:
            limits.append("each passing case ran only once; --repeat runs it more often")
        return limits


def summarize(
    catalog: Catalog, run: Run, accepted: Acceptances | None = None, thresholds: Iterable[Threshold] = ()
) -> Summary:
    """Reads a run's trials from the catalog, and returns its summary. A run of `tripup gate` accepts no failure."""
    gate_record = catalog.notes.get(NOTE_KIND, run.id, GateRecord, format=FORMAT)
    if gate_record:
        gate_record = as_reviewed(gate_record, catalog.trials(run.id))
    if gate_record or accepted is None:
        accepted = {}
    tally: Counter[Outcome] = Counter()
    standings: Counter[gate.Standing] = Counter()
    groups = {name: Grouping() for name in ("failed", "accepted", "inconclusive", "warned")}
    fixed: dict[tuple[str, str], bool] = {}
    reviewers: Counter[tuple[str, bool]] = Counter()
    readers: Counter[tuple[str, str]] = Counter()
    not_asked = []
    real_job = None
    incidents: dict[tuple[str, str], tuple[Trial, History | None]] = {}
    shows_timelines = run.settings.get("command") == "reproduce"
    for trial in catalog.trials(run.id):
        real_job = trial if trial.kind == "rescue" else None
        standing = gate.standing(trial, accepted)
        tally[trial.outcome] += 1
        standings[standing] += 1
        readers[explanations.reader_of(trial)] += 1
        shown, _ = incidents.get((trial.scenario, trial.model), (None, None))
        if trial.incident and (shown is None or (shown.passed and not trial.passed)):
            history = catalog.find_history(run.id, trial.index) if shows_timelines else None
            incidents[trial.scenario, trial.model] = trial, history
        if trial.not_asked:
            not_asked.append(trial.not_asked)
        if trial.review:
            reviewers[explanations.reviewer(trial.review), trial.review.upheld] += 1
        if standing != "passed":
            groups[standing].add(trial)
        for finding in warnings(trial):
            groups["warned"].add(trial, finding)
        key = (trial.id, trial.model)
        if key in accepted:  # it is fixed only if every repeat passed
            fixed[key] = fixed.get(key, True) and standing == "passed"
    statistics = measure(catalog.trials(run.id, by_case=True))
    if run.shard:  # it holds too few of the trials to judge a rate on: `tripup merge` does that
        thresholds = ()
    fingerprints = catalog.fingerprints(run.id).values()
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
        thresholds=[gate.judge(threshold, statistics) for threshold in thresholds],
        acceptances=accepted,
        incidents=list(incidents.values()),
        real_job=real_job,
        gate_record=gate_record,
        guard=check_overfitting(catalog, run),
        reviewers=reviewers,
        readers=readers,
        not_asked=not_asked,
        models=sorted({model for fingerprint in fingerprints for model in fingerprint.models}),
    )


def conclusions(summary: Summary) -> dict[str, object]:
    """Returns the keys of the JSON report that are worked out from its trials, and never read back."""
    verdict = {
        "exit_code": summary.exit_code,
        "failed": summary.standings["failed"],
        "accepted": summary.standings["accepted"],
        "inconclusive": summary.standings["inconclusive"],
        "changed_writes": summary.changed_writes,
        "fixed": [entry.id for entry in summary.fixed],
        "thresholds": summary.thresholds,
    }
    gate_record = summary.gate_record
    if gate_record:
        verdict |= {
            "passed": gate_record.passed,
            "date": gate_record.date,
            "profile": gate_record.profile,
            "phases": gate_record.phases,
        }
    upstream = {"calls": summary.run.upstream_calls, "tokens": summary.run.upstream_tokens}
    return {
        "limits": summary.limits,
        "problems": list(map(_problem_keys, summary.problems)),
        "gate": verdict,
        "guard": summary.guard,
        "upstream": upstream,
    }


def _problem_keys(problem: FailureGroup) -> dict[str, object]:
    proven = problem.proven_fix
    return {
        "outcome": problem.outcome,
        "check": problem.finding.check,
        "trials": problem.trials,
        "example": problem.example.id,
        "location": problem.frame.location if problem.frame else None,
        "other_locations": [frame.location for frame, _ in problem.other_frames],
        "libraries": [frame for frame, _ in problem.libraries.most_common()],
        "fix": problem.fix,
        "clears": problem.clears,
        "proven_fix": proven._asdict() if proven else None,
    }


def heading(catalog: Catalog, summary: Summary) -> Report:
    """Returns the run's JSON report, without its trials."""
    run = summary.run
    baseline = Baseline()
    sandbox = SandboxMode()
    if summary.scenarios:
        baseline = summary.scenarios[0].baseline
        sandbox = summary.scenarios[0].sandbox
    return Report(
        run=run.id,
        seed=run.seed,
        baseline=baseline,
        scenarios=summary.scenarios,
        started=run.started,
        build=run.build,
        shard=run.shard,
        question=summary.question,
        fingerprint=to_builtins(catalog.fingerprints(run.id)),
        statistics=to_builtins(summary.statistics),
        estimate=run.estimate,
        sandbox=sandbox,
        notices=list(dict.fromkeys(note for scenario in summary.scenarios for note in scenario.notes)),
    )
