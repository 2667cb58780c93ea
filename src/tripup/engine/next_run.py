"""Starts the agent once more on what a trial left, with no fault, to see whether its saved session still works.

The run ends at the first request that a provider would accept. Nothing goes upstream, so it costs no token.
"""

from dataclasses import replace

from tripup.core.calls import Call, History, NextRun, Source
from tripup.core.neutral import Problem, RawResponse
from tripup.core.text import clip
from tripup.engine.run_plan import RunPlan, RunResult
from tripup.engine.scenario import ScenarioSetup
from tripup.engine.turns import TurnResult, UserTurn
from tripup.grading.checks.grounding.stderr import has_traceback, was_caught
from tripup.proxy.exchange import Exchange
from tripup.proxy.replayer import Replayer
from tripup.proxy.session import Session
from tripup.proxy.session_parts import SessionListener

_MOST_CALLS = 50
_OTHER_SEED = 100  # beyond those of a trial's restarts, so that a random session id is a new one


def not_asked(exchange: Exchange) -> RawResponse:
    """Answers a model call in the model's place. Its request has already shown all that is needed."""
    return exchange.codec.made_up("tripup: the model is not asked in this run")


def may_save_a_conversation(baseline: History) -> bool:
    """Returns whether a run saved a session, or wrote a file of which its end state shows nothing."""
    return any(call.session or (call.aside and call.target == "disk") for call in baseline.local)


def is_worth_trying(setup: ScenarioSetup, baseline: History | None, result: RunResult) -> bool:
    """Returns whether a run may have left a session. An agent may also save one only when it has to stop."""
    history = result.history
    if baseline is None or not setup.takes_signals or history.exit_code is None or history.trouble:
        return False
    new_files = set(result.exit.files_written) - setup.files_used.written
    saved_on_stopping = history.exit_code != 0 and any("__pycache__" not in path for path in new_files)
    has_a_session = bool(setup.job.agent.resume or history.interruptions) or may_save_a_conversation(baseline)
    is_the_control = not history.faults
    return (setup.runner.resumes and (has_a_session or is_the_control)) or saved_on_stopping


def plan_after(trial: RunPlan, setup: ScenarioSetup, replayer: Replayer) -> RunPlan:
    """Returns the plan of the run that follows a trial."""
    turn = _UntilAccepted(UserTurn(next(reversed(setup.job.task.texts), ""), resumes=True))
    return replace(
        trial,
        resolver=replace(replayer, is_offline=True, stand_in=not_asked, fresh_model=lambda: True),
        ledger=replayer.ledger,
        schedule=trial.schedule.afterwards(),
        seed=(trial.seed or 0) + _OTHER_SEED,
        most_calls=_MOST_CALLS,
        listener=turn,
        turns=turn,
    )


def summary(history: History, is_resume_command: bool) -> NextRun:
    """Returns how that run went."""
    refusals = [_refusal(call) for call in history.model_calls]
    has_strayed = any(call.source in (Source.MISS, Source.GUESS) for call in history.calls)
    if not all(refusals) or has_strayed:
        return NextRun()
    last_words = clip((history.stderr.strip() or history.stdout.strip()).rpartition("\n")[2], 200)
    if refusals:
        return NextRun(refused=refusals[-1], last_words=last_words)
    if history.exit_code == 0 or is_resume_command:  # which may fairly fail where nothing was saved
        return NextRun()
    has_crashed = has_traceback(history.stderr) and not was_caught(history)
    return NextRun(crashed=has_crashed, stopped=not any(call.is_tool for call in history.calls), last_words=last_words)


def _refusal(call: Call) -> str:
    """Returns why a provider would refuse a call's conversation, or "" if it would not."""
    if call.orphaned:
        return f"the call of {call.orphaned} has no result"
    if call.problem is Problem.CONTEXT_OVERFLOW:
        return "it holds more than the model's window"
    return call.invalid


class _UntilAccepted(SessionListener):
    """The one turn of the next run. It ends the agent as soon as the model would have answered."""

    def __init__(self, turn: UserTurn) -> None:
        self._turn = turn
        self._session: Session | None = None

    def next_turn(self, session: Session) -> UserTurn:
        self._session = session
        return self._turn

    async def turn_ended(self, session: Session, result: TurnResult) -> bool:
        return False

    def call_ended(self, call: Call) -> None:
        if self._session and call.request and not _refusal(call):
            self._session.kill()
