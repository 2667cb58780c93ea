"""A scenario is one agent on one task. It is first set up, and is prepared once it has a baseline."""

import re
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, closing, suppress
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from tripup.core.calls import Connection, History
from tripup.core.changes import summaries
from tripup.core.limits import MAX_CALLS
from tripup.core.text import clip
from tripup.core.verdicts import Baseline, Scenario
from tripup.core.writes import BaselineWrites
from tripup.engine import recording_choice
from tripup.engine.agent_code import code_digests
from tripup.engine.agent_runner import AgentRunner
from tripup.engine.containment import Containment
from tripup.engine.context import RunContext
from tripup.engine.run_plan import RunResult
from tripup.engine.settings import Job
from tripup.engine.upstreams import UpstreamGuard
from tripup.errors import TripupError
from tripup.faults.plan.planner import Planner
from tripup.faults.plan.spec import Case, format_case
from tripup.grading.checks.base import Rules
from tripup.grading.checks.contracts import contracts
from tripup.grading.team.handoffs import agents_in, routes_in
from tripup.grading.team.roster import Roster
from tripup.protocols.providers import KEY_VARIABLES
from tripup.proxy.ledger import Ledger
from tripup.proxy.rejoining import BaselineSteps
from tripup.proxy.scripted.stand_in import StandIn
from tripup.proxy.traced.tools import TracedTools
from tripup.review.grader import escalates, rules_of
from tripup.review.judge.reader import NoJudge, Reader
from tripup.store.recording.secret_matching import RecordingWithSecrets
from tripup.store.recording.store import Recording
from tripup.store.recording.tidying import tidy

_DEADLINE_MARGIN = 120  # seconds beyond three times the baseline
_PLACEHOLDER_KEY = "tripup-placeholder-key"
_NO_JUDGE_YET = NoJudge("no baseline has shown the agent's model")
_LONGEST_NAME = 60  # characters of a recording's file name, before its id


@dataclass
class FilesUsed:
    """The paths that the hooks saw a scenario's first run with no fault use."""

    code: set[str] = field(default_factory=set)  # loaded, or named in a command that it started
    written: set[str] = field(default_factory=set)  # even if they were left as they had been
    sessions: set[str] = field(default_factory=set)  # the names of the files that held its conversation


@dataclass(frozen=True, kw_only=True)
class ScenarioSetup:
    """All that is needed to run a scenario's agent. `set_up_scenario` makes it."""

    context: RunContext
    id: str
    runner: AgentRunner
    containment: Containment
    recording: Recording
    fast: bool  # its trials get warm forks and the virtual clock
    replayed: bool = False  # its baseline comes from an earlier recording
    stand_in: StandIn | None = None  # for the model, under `--model scripted`
    traced: TracedTools | None = None  # answers the tools of an incident
    judge: Reader = _NO_JUDGE_YET  # of its trials' answers
    job_in_end_state: bool = False  # the baseline changes files or rows, or `--verify` checks it
    ignores_changes: bool = False  # to files and rows; its tools that make them are counted in the ledger instead
    files_used: FilesUsed = field(default_factory=FilesUsed)

    @property
    def job(self) -> Job:
        """The agent and its task."""
        return self.runner.job

    @property
    def deadline(self) -> float:
        """The seconds after which a trial is stopped, on the agent's clock."""
        return self.context.settings.timeout or 3 * self.recording.facts.duration + _DEADLINE_MARGIN

    @property
    def takes_signals(self) -> bool:
        """Whether the agent should stop for a signal. A server may drain its requests, and a function gets none."""
        return not (self.job.agent.server or self.job.agent.in_process)

    @property
    def escapes(self) -> list[Connection]:
        """The baseline's connections that tripup cannot contain."""
        reached = [Connection(place, protocol) for place, protocol in self.recording.facts.connections.items()]
        return [connection for connection in reached if connection.escapes]

    @property
    def rules(self) -> Rules:
        """What the checks need to know of the config and of the rehearsal."""
        return rules_of(self.context.settings.config, self.recording.facts.volatile_fields)

    @property
    def upstream_guard(self) -> UpstreamGuard:
        """Says where the calls that the recording lacks may go."""
        return UpstreamGuard(self.recording.facts, self.runner.known_variables)

    def new_ledger(self) -> Ledger:
        """Returns an empty ledger for one run."""
        return Ledger(self.runner.policy.undo, self.context.settings.config.idempotent)

    def runner_with_keys(self) -> AgentRunner:
        """Returns the runner with a placeholder for each missing API key, since clients refuse to start without one."""
        names = self.recording.facts.key_variables
        if not names and self.stand_in:
            names = [name for name in KEY_VARIABLES if name.endswith("_API_KEY")]
        self.context.secrets.notice_value(_PLACEHOLDER_KEY)  # so that a request which holds it matches its recording
        return self.runner.with_defaults(dict.fromkeys(names, _PLACEHOLDER_KEY))

    def with_judge_for(self, first: RunResult) -> Self:
        """Returns this scenario with its judge, which may be the model that the agent called in this run."""
        own = first.main_model
        barred = self.upstream_guard.refusal(own.origin) if own else ""
        return replace(self, judge=self.context.judges.for_agent(own, self.runner.known_variables, barred))

    def with_baseline(self, baseline: History, **more: Any) -> "PreparedScenario":
        """Returns this scenario as prepared. `more` are the other fields of `PreparedScenario`."""
        own = {one.name: getattr(self, one.name) for one in fields(ScenarioSetup)}
        return PreparedScenario(**own, baseline=baseline, **more)


@dataclass(frozen=True, kw_only=True)
class PreparedScenario(ScenarioSetup):
    """A scenario that is ready for trials. `baseline.prepare` makes it."""

    baseline: History  # what trials are held against
    roster: Roster = field(default_factory=Roster)  # the baseline's agents
    tools_with_traffic: frozenset[str] = frozenset()  # the baseline's function tools that passed a seam
    notices: tuple[str, ...] = ()  # the warnings from preparing it
    keeps_take: bool = False  # the trials that it runs will replay the take that this run records
    writes: tuple[BaselineWrites, ...] = ()  # of this baseline, and under --models of those before it

    @cached_property
    def steps(self) -> BaselineSteps:
        """The baseline's model calls, indexed for the trials that rejoin it."""
        return BaselineSteps(self.baseline, self.recording)

    @property
    def most_calls(self) -> int:
        """Calls after which a trial is stopped: it is looping, and waiting for the deadline would show nothing more."""
        return min(MAX_CALLS, 1000 + 20 * len(self.baseline.calls))

    @property
    def baseline_escalates(self) -> bool:
        """Whether the agent stops or refuses even with no fault."""
        return escalates(self.baseline, self.rules)

    def for_case(self, case: Case) -> Self:
        """Returns the scenario in which a case runs: in its own take, if it was refreshed by itself."""
        recording = self.recording
        take = recording.facts.takes.get(self._trial_name(case))
        if recording.take or not take:
            self.note_refreshed(case)
            return self
        # A take from before a prompt edit lacks even the first call.
        if any(recording.take_has(take, call.key) for call in self.baseline.model_calls[:1]):
            return replace(self, recording=recording.in_take(take))
        return self

    def note_refreshed(self, case: Case) -> None:
        """Gives a case the take that this run records, if there is one to keep."""
        if self.keeps_take:
            self.recording.facts.takes[self._trial_name(case)] = self.recording.take
            self.recording.save_facts()

    def _trial_name(self, case: Case) -> str:
        return f"{self.runner.policy.model} {format_case(case)}".strip()

    def code(self) -> dict[str, str]:
        """Returns a digest of each file of the agent's own code, by its path."""
        agent = self.job.agent
        changed = (self.containment.places.path(change.name) for change in self.baseline.changes or ())
        written = set(map(Path, (*self.files_used.written, *changed)))
        command = [*agent.words, *agent.resume_words]
        return code_digests(command, self.files_used.code, self.context.root, self.runner.cwd, written)

    def scenario(self) -> Scenario:
        """Returns the record of this scenario that reports show."""
        history = self.baseline
        baseline = Baseline(
            answer=history.answer,
            effects=history.effects,
            changes=summaries(history.changes),
            replayed=self.replayed,
            model_calls=len(history.model_calls),
            tool_calls=len(history.tool_calls),
            agents=agents_in(history),
            handoffs=routes_in(history),
        )
        return Scenario(
            id=self.id,
            agent=self.job.title,
            task=self.job.task.name or clip(history.task, 200),
            command=[self.context.secrets.hide(word) for word in self.job.command],
            baseline=baseline,
            source=self.job.task.source,
            judges=sorted({contract.judge for contract in contracts() if contract.judge}),
            sandbox=self.containment.mode,
            writes=list(self.writes),
        )

    def planner(self) -> Planner:
        """Returns the planner that aims faults at this baseline's calls."""
        settings = self.context.settings
        return Planner(
            self.id,
            self.baseline,
            settings.seed,
            settings.exhaustive,
            resumable=self.runner.resumes,
            quick=settings.quick,
            takes_signals=self.takes_signals,
        )


@asynccontextmanager
async def set_up_scenario(context: RunContext, job: Job) -> AsyncIterator[ScenarioSetup]:
    """Opens a scenario's runner, containment and recording. It runs nothing, and reads no recording yet.

    After a live run, it tidies the recording.
    """
    identity = job.identity(context.secrets)
    runner = AgentRunner(context, job, context.settings.config.worlds)
    recording = RecordingWithSecrets(_recording_path(context, job, identity), identity, runner.cwd, context.secrets)
    async with aclosing(Containment(context, runner)) as containment:
        with closing(recording):
            try:
                yield ScenarioSetup(
                    context=context,
                    id=identity,
                    runner=runner,
                    containment=containment,
                    recording=recording,
                    fast=not context.settings.cold,
                )
            finally:
                await context.launcher.stop_forking()
                if recording.has_baseline and context.settings.model == "live":
                    with suppress(OSError, TripupError):  # an untidy recording replays as well, and the results stand
                        tidy(recording)


def incident_recording(identity: str) -> str:
    """Returns the file name of the recording of an incident's scenario."""
    return f"_incident-{identity}.jsonl"


def recording_stem(agent: str, task: str = "") -> str:
    """Returns the name of the recording of an agent on a task, up to the scenario's id."""
    title = f"{agent.rsplit('.', 1)[0]} {task}".strip()
    return re.sub(r"\W+", "-", title, flags=re.ASCII)[:_LONGEST_NAME].strip("-") or "agent"


def _recording_path(context: RunContext, job: Job, identity: str) -> Path:
    folder = context.root / context.settings.recordings
    if job.incident:
        return folder / incident_recording(identity)
    path = folder / f"{recording_stem(job.title, job.task.name)}-{identity}.jsonl"
    return recording_choice.recording_path(path, job, context.settings)
