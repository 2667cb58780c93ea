"""What happens around each turn, however the agent is run."""

from collections.abc import Callable
from dataclasses import dataclass

from tripup.core.calls import Call, Source
from tripup.core.soak import SoakTurn
from tripup.engine.scenario import PreparedScenario
from tripup.engine.soak.decline import needs_a_second_look
from tripup.engine.soak.prompts import Prompt, is_right
from tripup.faults.plan.schedule import Schedule
from tripup.faults.plan.spec import Case
from tripup.proxy.replayer import Replayer
from tripup.proxy.session import Session

Told = Callable[[int, int], None]  # the turn that has ended, and how many there are to be


@dataclass(frozen=True)
class Poison:
    turn: int  # it hits the first result that it can, from this turn on
    case: Case


@dataclass
class Played:
    cue: Prompt
    calls: list[Call]
    answer: str
    exit_code: int | None  # None: it did not end in time
    stderr: str
    passed: bool | None = None

    def measured(self) -> SoakTurn:
        sizes = [_tokens(call) for call in self.calls if call.request]
        return SoakTurn(
            self.cue.number,
            self.cue.conversation,
            self.calls[-1].step if self.calls else 0,
            self.cue.probe,
            self.passed,
            max((sent for sent, _ in sizes), default=0),
            sum(map(sum, sizes)),
        )


def _tokens(call: Call) -> tuple[int, int]:
    """In and out. Where the provider reports none, four characters are about a token."""
    if call.reply and call.reply.usage.input:
        return call.reply.usage.input, call.reply.usage.output
    sent = sum(len(str(part)) for message in call.request.messages for part in message.parts) if call.request else 0
    return sent // 4, len(call.reply.text) // 4 if call.reply else 0


class TurnTracker:
    def __init__(
        self, prepared: PreparedScenario, session: Session, replayer: Replayer, poison: Poison | None, told: Told
    ) -> None:
        self.played: list[Played] = []
        self._prepared, self._session, self._replayer, self._poison, self._told = (
            prepared,
            session,
            replayer,
            poison,
            told,
        )
        self._mark, self._plan = 0, prepared.context.settings.config.soak
        self.length = self._plan.length  # it grows once, if a decline is in doubt

    def begin(self, cue: Prompt) -> None:
        session = self._session
        self._mark, self._replayer.trouble = len(session.calls), ""
        for double in session.doubles.values():  # people do not talk as fast as a soak does
            double.rest()
        if self._poison and cue.number == self._poison.turn:
            session.schedule = Schedule(self._poison.case, None, self._prepared.context.settings.seed)

    async def end(self, cue: Prompt, answer: Callable[[list[Call]], str], code: int | None, stderr: str = "") -> bool:
        """Whether it can go on."""
        session, context = self._session, self._prepared.context
        calls = session.calls[self._mark :]
        turn = Played(cue, calls, context.secrets.hide(answer(calls)), code, context.secrets.hide(stderr))
        missed = next((call for call in calls if call.source is Source.MISS), None)
        if cue.probe:
            right = code == 0 and is_right(self._plan.probe[cue.probe - 1], turn.answer)
            in_doubt = missed or self._replayer.trouble or any(call.source is Source.GUESS for call in calls)
            turn.passed = None if in_doubt and not right else right
        if missed and cue.number > self._plan.length:  # the token budget or the recording has run out
            self.length = len(self.played)
            return True
        self.played.append(turn)
        if cue.number == self._plan.length < self._plan.longest and not self._poison:
            measured = [one.measured() for one in self.played]
            self.length = self._plan.longest if needs_a_second_look(measured, context.settings.seed) else self.length
        self._told(cue.number, self.length)
        if missed:
            session.give_up(f"turn {cue.number}: {missed.note}")
        if opaque := sorted({call.target.removeprefix("tool:") for call in calls if call.opaque}):
            await self._prepared.agree(opaque)
        return not (session.trouble or session.ran_away or code is None or (code and cue.number == 1))
