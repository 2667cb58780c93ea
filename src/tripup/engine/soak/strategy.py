"""The strategy of `tripup soak`: one run of many turns, whose first turn is its baseline."""

import hashlib
import itertools
from collections.abc import AsyncGenerator, Iterator
from dataclasses import dataclass, replace

from tripup.config.soak import SoakPlan
from tripup.core.calls import History, Source
from tripup.core.changes import summaries
from tripup.core.events import Event, Explored, TrialFinished
from tripup.core.soak import Soak
from tripup.core.targets import target_name, without_ids
from tripup.core.verdicts import Cost, Scenario, Trial
from tripup.engine import baseline_errors
from tripup.engine.caveats import about_the_sandbox, about_what_escaped
from tripup.engine.containment import Role
from tripup.engine.execute import execute
from tripup.engine.loop import Strategy
from tripup.engine.run_plan import RunPlan, RunResult
from tripup.engine.scenario import PreparedScenario, ScenarioSetup
from tripup.engine.settings import Job
from tripup.engine.soak.decline import find_decline, possible_decline
from tripup.engine.soak.poison import Poison, PoisonSchedule
from tripup.engine.soak.tracing import trace
from tripup.engine.soak.turn_checks import check_turns
from tripup.engine.soak.turns import PlayedTurn, Progress, SoakTurns
from tripup.engine.soak.verdict import findings_of, outcome_of, unpoisoned
from tripup.errors import TripupError
from tripup.faults.plan.spec import format_case
from tripup.proxy.exchange import Exchange
from tripup.proxy.replayer import Replayer
from tripup.store.recording.masks import MODEL_SCOPE
from tripup.store.recording.store import RecordedCall

_MOST_GUESSES_SHOWN = 6


class _Sampler(Replayer):
    """A replayer that asks the model every time. One reply, replayed to each probe, would show a false steadiness."""

    def matching(self, exchange: Exchange) -> list[RecordedCall]:
        if exchange.scope == MODEL_SCOPE and not self.is_offline:
            return []
        return super().matching(exchange)


@dataclass(frozen=True)
class _Played:
    """The turns of a soak that is over, and the run that held them."""

    turns: list[PlayedTurn]
    result: RunResult


class SoakStrategy(Strategy):
    """Plays all of a scenario's turns while preparing it, and then files them as one trial.

    A soak records no baseline beforehand, since none of its writes may be real.
    """

    checks_writes = False  # its turns are new in each run

    def __init__(self, poison: Poison | None, progress: Progress) -> None:
        self._poison = poison
        self._progress = progress
        self._played: dict[str, _Played] = {}  # by scenario
        self._indexes = itertools.count()

    async def prepare(self, setup: ScenarioSetup) -> PreparedScenario:
        setup = _with_recording_opened(setup)
        played = self._played[setup.id] = await self._play(setup)
        history = played.result.history
        _check_the_start(setup.job, played.turns, history, setup.replayed)
        setup.recording.facts.key_variables = sorted(setup.context.secrets.variables_used)
        setup.recording.keep_draft()
        history.answer = played.turns[-1].answer

        first = played.turns[0]
        effects = [effect for effect in history.effects if effect.step <= len(first.calls)]
        baseline = History(first.prompt.text, first.calls, effects, answer=first.answer, exit_code=first.exit_code)
        return setup.with_judge_for(played.result).with_baseline(baseline, notices=tuple(setup.containment.notices))

    def describe(self, prepared: PreparedScenario) -> Scenario:
        scenario = prepared.scenario()
        scenario.baseline.agents = []  # a system prompt that grows with memory would pass for many agents
        return scenario

    async def trials(self, prepared: PreparedScenario) -> AsyncGenerator[Event, None]:
        settings = prepared.context.settings
        plan = settings.config.soak
        played = self._played.pop(prepared.id)
        history = played.result.history

        soak = Soak(turns=[turn.measured() for turn in played.turns])
        soak.poisoning = trace(played.turns, played.result.written_texts)
        soak.decline = find_decline(unpoisoned(soak), settings.seed, is_second_look=len(played.turns) > plan.length)
        _say_where_the_poison_hit(history, soak)

        scenario = self.describe(prepared)
        scenario.planned = 1
        scenario.soak = soak
        scenario.limits = [*_doubts(soak, plan, settings.seed), *_limits(prepared, history)]
        yield Explored(scenario)
        yield TrialFinished(await self._graded(prepared, played, soak), history)

    async def _play(self, setup: ScenarioSetup) -> _Played:
        """Runs the agent through all its turns, with writes contained."""
        context = setup.context
        ledger = setup.new_ledger()
        sampler = _Sampler(setup.recording, ledger, context.secrets, context.budget, is_offline=setup.replayed)
        schedule = PoisonSchedule(self._poison, context.settings.seed)
        turns = SoakTurns(setup, sampler, schedule, self._progress)
        plan = RunPlan(
            resolver=sampler,
            ledger=ledger,
            schedule=schedule,
            fast=setup.fast and not setup.job.agent.server,
            seed=context.settings.seed + 1,  # so that each turn's seed is the run's plus the turn's number
            turns=turns,
        )
        result = await execute(setup, plan, Role.SOAK)
        return _Played(turns.played, result)

    async def _graded(self, prepared: PreparedScenario, played: _Played, soak: Soak) -> Trial:
        """Returns the soak as one graded trial."""
        history = played.result.history
        plan = prepared.context.settings.config.soak
        findings = findings_of(soak, played.turns, history, plan, self._poison is not None)
        checked = await check_turns(prepared, played.turns, history)
        findings += checked.findings
        outcome = outcome_of(findings)
        spec = format_case(self._poison.case) if self._poison else ""
        trial = Trial(
            id=hashlib.sha256(f"{prepared.id} {spec}".encode()).hexdigest()[:12],
            outcome=outcome,
            passed=None,
            faults=history.faults,
            findings=findings,
            effects=history.effects,
            end_state=history.end_state,
            changes=summaries(history.changes),
            answer=history.answer,
            exit_code=played.turns[-1].exit_code,
            read_by=checked.read_by,
            not_read=checked.not_read,
            kind="soak",
            scenario=prepared.id,
            spec=spec,
            index=next(self._indexes),
            cost=Cost(round(history.duration, 3)),
            root_cause=next((finding.step for finding in findings if finding.outcome), None),
        )
        return prepared.context.grader.passed_or_failed(trial)


def _with_recording_opened(setup: ScenarioSetup) -> ScenarioSetup:
    """Begins a new recording, or under `--model replay` loads the last."""
    recording = setup.recording
    if setup.context.settings.model == "live":
        recording.begin_draft()
        return setup
    if not recording.path.exists():
        raise TripupError(f"--model replay needs a recording, and there is none at {recording.path}. Run once without.")
    recording.load()
    return replace(setup, replayed=True, runner=setup.runner_with_keys())


def _check_the_start(job: Job, turns: list[PlayedTurn], history: History, replayed: bool) -> None:
    """Raises TripupError, as for any baseline, if the first turn failed or nothing was seen."""
    if not turns or turns[0].exit_code != 0:
        first = History(
            calls=[call for call in history.calls if call.source is not Source.GUESS],
            stdout=history.stdout,
            stderr=history.stderr,
            exit_code=turns[0].exit_code if turns else history.exit_code,
            duration=history.duration,
            trouble=history.trouble,
        )
        baseline_errors.check_baseline(job, first, replayed)
    if not history.calls or not turns:
        raise baseline_errors.no_traffic(history, replayed=False)


def _say_where_the_poison_hit(history: History, soak: Soak) -> None:
    """Rewords the fault's record, since the poison was aimed at a turn and not at a call."""
    if soak.poisoning is None:
        return
    fault = history.faults[0]
    _, comma, detail = fault.where.partition(", ")
    fault.on = without_ids(soak.poisoning.target)
    fault.where = f"{target_name(soak.poisoning.target)} in turn {soak.poisoning.turn}{comma}{detail}"


def _doubts(soak: Soak, plan: SoakPlan, seed: int) -> Iterator[str]:
    """Yields what the report must say of a decline that is or was in doubt."""
    if len(soak.turns) > plan.length:
        yield f"it went on past turn {plan.length}, where a decline was possible but not sure"
    fall = None if soak.decline else possible_decline(unpoisoned(soak), seed)
    if fall:
        rates = "{} of {} probes passed before, and {} of {} after".format(*fall.before, *fall.after)
        yield f"a fall near turn {fall.turn} may be chance: {rates}; more turns or a lower `probe_every` would tell"


def _limits(prepared: PreparedScenario, history: History) -> Iterator[str]:
    """Yields what the report must say of guessed replies, and of what could not be contained."""
    guessed = {target_name(without_ids(call.target)) for call in history.calls if call.source is Source.GUESS}
    if guessed:
        names = ", ".join(sorted(guessed)[:_MOST_GUESSES_SHOWN])
        yield f"writes were contained, so the replies of {names} were guesses; a world gives true ones"
    escapes = [connection for connection in history.connections if connection.escapes]
    yield from about_what_escaped(prepared, history, escapes)
    yield from about_the_sandbox(prepared)
