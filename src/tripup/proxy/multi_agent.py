"""The seam between agents: says who makes each call, enters hand-offs, and carries out the faults on them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from tripup.core.calls import Call
from tripup.core.neutral import ModelRequest, ToolResult
from tripup.faults.actions import Hold
from tripup.faults.rewording import Reword, reworded
from tripup.grading.team.handoffs import Handoff, Tracker
from tripup.grading.team.roster import HEADERS, AgentClues, Roster, agent_called_by
from tripup.protocols import Dialect
from tripup.proxy.processes import script_at
from tripup.proxy.relay import Relay
from tripup.proxy.session_parts import TeamMode

if TYPE_CHECKING:
    from tripup.proxy.session import Session

CALLER = "client"  # a program with no model, which sends messages to an agent


@dataclass(frozen=True)
class _Change:
    sender: str  # who alone still has the true text
    old: str
    new: str
    result_id: str  # where the text is a tool's result

    def made_in(self, dialect: Dialect, request: ModelRequest, body: dict[str, Any]) -> dict[str, Any]:
        if not self.result_id:
            return dict(reworded(body, self.old, self.new))
        results = (part for message in request.messages for part in message.parts if isinstance(part, ToolResult))
        held = next((one for one in results if (one.call_id, one.content) == (self.result_id, self.old)), None)
        return dialect.replace_results(body, {held.call_id: replace(held, content=self.new)}) if held else body


class MultiAgent:
    """An agent that works alone is left as it is: its calls carry no name, and it has no hand-offs."""

    def __init__(self, session: "Session", roster: Roster, mode: TeamMode, lasting: bool) -> None:
        """A `lasting` session has no end, and so follows no conversation."""
        self._session, self._lasting = session, lasting
        self.roster = roster
        self.remote_names: dict[str, str] = {}  # by origin, from A2A cards
        self.speaker = ""
        self._tracker = Tracker()
        self._looks_at_processes = True
        self._alone = mode is TeamMode.LEARN_NAMES
        self._learns_names = True
        self._scripts: dict[int, str] = {}  # by the port that a connection comes from
        self._unnamed: list[tuple[Call, str]] = []
        self._changes: list[_Change] = []
        self._delays: list[tuple[Call, float]] = []
        if mode is TeamMode.EXPECT:  # an agent that was alone in the baseline stays so
            self._alone = not roster.is_team
            self._learns_names = roster.is_team
            self._looks_at_processes = len({clues.process for clues in roster.members.values()}) > 1

    def label(self, call: Call) -> None:
        if call.agent or self._alone:
            return
        name = self._tracker.asker(call) or self.speaker
        if self.roster.is_team:
            call.agent = name or CALLER
        elif not self._lasting:
            self._unnamed.append((call, name))

    def shown(self, call: Call) -> None:
        if call.request and call.reply and self._learns_names and not self._lasting:
            self.roster.replied(call.request, call.reply)
            if not self._alone:
                self._tracker.replied(call.agent or self.speaker, call.reply)

    def heard(self, relay: Relay, dialect: Dialect, request: ModelRequest, body: dict[str, Any]) -> dict[str, Any]:
        """Takes note of a model request. Returns its body as the faults on hand-offs leave it."""
        if self._learns_names:
            self.roster.learn_names(body)
        if self._alone:
            return body
        header = next(filter(None, map(relay.headers.get, HEADERS)), "")
        clues = AgentClues.of(request, header, self._process(relay))
        transfer = agent_called_by(self._tracker.transferring_to)
        agent = self.roster.identify(
            clues, self.speaker, transfer, lambda: agent_called_by(self._tracker.calling_tool(request))
        )
        self.speaker = agent
        if len(self.roster.members) > 1:
            self._name_everyone()
        for handoff in () if self._lasting else self._tracker.received(agent, request):
            texts = self.hand_over(handoff)
            self._changes += [
                _Change(handoff.sender, old, new, handoff.result_ids.get(place, ""))
                for place, (old, new) in enumerate(zip(handoff.texts, texts, strict=True))
                if new != old
            ]
        for change in self._changes:
            if change.sender != agent:
                body = change.made_in(dialect, request, body)
        return body

    def hand_over(self, handoff: Handoff, alterable: bool = True) -> list[str]:
        """Enters it, and gives the texts that the receiver is to get."""
        if self._alone or self._lasting:
            return handoff.texts
        session, call = self._session, handoff.as_call()
        self._name_everyone()
        session.enter(call)
        if not alterable:
            call.result = None  # which no fault on the content can hit
        armed = session.schedule.due(call)
        action = session.apply(armed, call) if armed else None
        if isinstance(action, Hold):
            self._delays.append((call, action.seconds))
        elif isinstance(action, Reword):
            texts = action.edit(handoff.texts)
            call.true_result, call.result = call.result, "\n".join(texts)
            return texts
        elif action is not None:
            session.give_up(f'the fault "{call.fault}" returned {type(action).__name__}, which a hand-off cannot show')
        return handoff.texts

    async def wait(self) -> None:
        """Holds the receiver up for as long as a fault delays its hand-off. Call it inside `clock.busy()`."""
        clock = self._session.clock
        while self._delays:
            call, seconds = self._delays.pop()
            try:
                await clock.hold(seconds)
            finally:
                call.ended = clock.now()

    def _name_everyone(self) -> None:
        self.roster.is_team = True
        first = next(iter(self.roster.members), CALLER)
        for call, name in self._unnamed:
            call.agent = call.agent or name or first
        self._unnamed.clear()

    def _process(self, relay: Relay) -> str:
        transport = relay.request.transport
        peer = transport.get_extra_info("peername") if transport else None
        if not (self._session.pid and peer and self._looks_at_processes):
            return next((clues.process for clues in self.roster.members.values()), "")
        if peer[1] not in self._scripts:
            self._scripts[peer[1]] = script_at(self._session.pid, peer[1]) or ""
        return self._scripts[peer[1]]
