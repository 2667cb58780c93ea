"""Chooses the turns of a soak, and keeps what the agent made of each."""

from collections.abc import Callable
from dataclasses import dataclass

from tripup.core.calls import Call, Source
from tripup.core.soak import SoakTurn
from tripup.core.targets import target_name
from tripup.engine.answer import find_answer
from tripup.engine.baseline import warm_up
from tripup.engine.consent import confirm_uncontained
from tripup.engine.scenario import ScenarioSetup
from tripup.engine.soak.decline import needs_a_second_look
from tripup.engine.soak.poison import PoisonSchedule
from tripup.engine.soak.prompts import Prompt, is_right, prompts_of
from tripup.engine.turns import TurnResult, UserTurn
from tripup.proxy.replayer import Replayer
from tripup.proxy.session import Session

Progress = Callable[[int, int], None]  # is told the turn that has ended, and how many there are to be
_TURN_TIMEOUT = 300.0  # seconds, unless --timeout says otherwise
_CHARACTERS_A_TOKEN = 4


@dataclass(frozen=True)
class PlayedTurn:
    """One turn of a soak, as it went."""

    prompt: Prompt
    calls: list[Call]
    answer: str
    exit_code: int | None  # None: it did not end in time
    stderr: str
    passed: bool | None  # None unless it is a probe that could be judged

    @property
    def last_step(self) -> int | None:
        """The step of its last call, if it made any."""
        return self.calls[-1].step if self.calls else None

    def measured(self) -> SoakTurn:
        """Returns the figures of this turn that reports show."""
        sizes = [_tokens(call) for call in self.calls if call.request]
        return SoakTurn(
            self.prompt.number,
            self.prompt.conversation,
            self.last_step or 0,
            self.prompt.probe,
            self.passed,
            max((sent for sent, _ in sizes), default=0),
            sum(sent + received for sent, received in sizes),
        )


def _tokens(call: Call) -> tuple[int, int]:
    """Returns a model call's tokens in and out. They are estimated where the provider reports none."""
    if call.reply and call.reply.usage.input:
        return call.reply.usage.input, call.reply.usage.output
    assert call.request
    sent = sum(len(str(part)) for message in call.request.messages for part in message.parts)
    received = len(call.reply.text) if call.reply else 0
    return sent // _CHARACTERS_A_TOKEN, received // _CHARACTERS_A_TOKEN


class SoakTurns:
    """The `TurnSource` of a soak. `played` holds the turns so far."""

    def __init__(self, setup: ScenarioSetup, replayer: Replayer, schedule: PoisonSchedule, progress: Progress) -> None:
        self.played: list[PlayedTurn] = []
        self._setup = setup
        self._replayer = replayer
        self._schedule = schedule
        self._progress = progress
        self._plan = setup.context.settings.config.soak
        self._prompts = prompts_of(self._plan)
        self._length = self._plan.length  # it grows once, if a decline is in doubt
        self._calls_before = 0  # how many calls came before the turn that is under way

    def next_turn(self, session: Session) -> UserTurn | None:
        if len(self.played) >= self._length:
            return None
        prompt = self._prompts[len(self.played)]
        self._calls_before = len(session.calls)
        self._replayer.forget_upstream_failure()
        self._schedule.begin_turn(prompt.number)
        for double in session.doubles.values():  # people do not talk as fast as a soak does
            double.reset_rate_limit()
        timeout = self._setup.context.settings.timeout or _TURN_TIMEOUT
        # The first process shows which libraries the later ones can share.
        return UserTurn(prompt.text, prompt.conversation, timeout, cold=prompt.number == 1)

    async def turn_ended(self, session: Session, result: TurnResult) -> bool:
        turn = self._played(session.calls[self._calls_before :], result)
        number = turn.prompt.number
        missed = next((call for call in turn.calls if call.source is Source.MISS), None)
        if missed and number > self._plan.length:  # the token budget or the recording ran out in the extra turns
            self._length = len(self.played)
            return True
        self.played.append(turn)
        if number == self._plan.length and self._needs_more_turns():
            self._length = self._plan.longest
        self._progress(number, self._length)
        if missed:
            session.give_up(f"turn {number}: {missed.note}")

        opaque_tools = sorted({target_name(call.target) for call in turn.calls if call.opaque})
        escapes = [connection for connection in session.connections if connection.escapes]
        await confirm_uncontained(self._setup, opaque_tools, escapes)
        if number == 1 and result.process and self._setup.fast:
            await warm_up(self._setup, result.process.launch, result.process.exit)

        cannot_start = bool(turn.exit_code) and number == 1
        return not (session.harness_error or session.ran_away or turn.exit_code is None or cannot_start)

    def _played(self, calls: list[Call], result: TurnResult) -> PlayedTurn:
        hide = self._setup.context.secrets.hide_output
        prompt = self._prompts[len(self.played)]
        answer = hide(find_answer(result.output, calls, baseline=None) if result.process else result.output)
        stderr = hide(result.process.exit.stderr) if result.process else ""
        passed = self._passes_probe(prompt, calls, answer, result.exit_code)
        return PlayedTurn(prompt, calls, answer, result.exit_code, stderr, passed)

    def _passes_probe(self, prompt: Prompt, calls: list[Call], answer: str, exit_code: int | None) -> bool | None:
        """Returns whether a turn passed its probe, or None if it is no probe or cannot be judged."""
        if not prompt.probe:
            return None
        if exit_code == 0 and is_right(self._plan.probe[prompt.probe - 1], answer):
            return True
        if self._replayer.upstream_failure or any(call.source in (Source.MISS, Source.GUESS) for call in calls):
            return None  # the wrong answer may be tripup's doing, or a real service's
        return False

    def _needs_more_turns(self) -> bool:
        """Whether the planned turns leave a decline in doubt. A poisoned soak never goes on."""
        if self._plan.longest == self._plan.length or self._schedule.records:
            return False
        measured = [turn.measured() for turn in self.played]
        return needs_a_second_look(measured, self._setup.context.settings.seed)
