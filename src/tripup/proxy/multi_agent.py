"""Follows the agents of a team: says who makes each call, enters hand-offs, and carries out the faults on them."""

from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from tripup.core.calls import Call
from tripup.core.neutral import ModelRequest, ToolResult
from tripup.faults.actions import Hold
from tripup.faults.plan.schedule import Schedule
from tripup.faults.rewording import Reword, reworded
from tripup.grading.team.handoffs import Handoff, Tracker
from tripup.grading.team.roster import HEADERS, AgentClues, Roster, agent_called_by
from tripup.protocols import Dialect
from tripup.proxy.fault_state import FaultState
from tripup.proxy.processes import script_at
from tripup.proxy.relay import Relay
from tripup.proxy.session_parts import CallSink, TeamMode
from tripup.sandbox.process.interfaces import Clock

CALLER = "client"  # a program with no model, which sends messages to an agent


@dataclass(frozen=True)
class _Rewording:
    """A fault's change to the text of a hand-off, which is made again in each later request."""

    sender: str  # who alone still has the true text
    old: str
    new: str
    result_id: str  # where the text is a tool's result

    def applied_to(self, dialect: Dialect, request: ModelRequest, body: dict[str, Any]) -> dict[str, Any]:
        if not self.result_id:
            return dict(reworded(body, self.old, self.new))
        for message in request.messages:
            for part in message.parts:
                if isinstance(part, ToolResult) and part.call_id == self.result_id and part.content == self.old:
                    return dialect.replace_results(body, {part.call_id: replace(part, content=self.new)})
        return body


class MultiAgent:
    """Tells the agents of one run apart. One that works alone is left as it is, with no name and no hand-offs."""

    def __init__(
        self,
        sink: CallSink,
        schedule: Schedule,
        faults: FaultState,
        clock: Clock,
        roster: Roster,
        mode: TeamMode,
        is_endless: bool,
    ) -> None:
        """An endless session follows no conversation, since it would have to keep them all."""
        self.roster = roster
        self.speaker = ""  # the agent that made the latest model call
        self._sink = sink
        self._schedule = schedule
        self._faults = faults
        self._clock = clock
        self._is_endless = is_endless
        self._tracker = Tracker()
        self._remote_names: dict[str, str] = {}  # by origin, from A2A cards
        self._scripts: dict[int, str] = {}  # by the port that a connection comes from
        self._unnamed: list[tuple[Call, str]] = []  # calls from before a team was seen, each with its likely maker
        self._rewordings: list[_Rewording] = []
        self._delays: list[tuple[Call, float]] = []

        self._is_alone = mode is TeamMode.LEARN_NAMES
        self._learns_names = True
        self._looks_at_processes = True
        if mode is TeamMode.EXPECT:  # an agent that was alone in the baseline stays so
            self._is_alone = not roster.is_team
            self._learns_names = roster.is_team
            self._looks_at_processes = len({clues.process for clues in roster.members.values()}) > 1

    def label(self, call: Call) -> None:
        """Sets `call.agent`: at once in a team, and else if the run turns out to have one."""
        if call.agent or self._is_alone:
            return
        name = self._tracker.asker(call) or self.speaker
        if self.roster.is_team:
            call.agent = name or CALLER
        elif not self._is_endless:
            self._unnamed.append((call, name))

    def remote_name(self, origin: str) -> str:
        """Returns the name of the A2A agent at an origin."""
        return self._remote_names.get(origin, "remote")

    def name_remote(self, origin: str, name: str) -> None:
        """Notes the name on a remote agent's card, kept apart from that of the agent that asked."""
        if name == self.speaker:
            name = f"remote-{name}"
        self._remote_names[origin] = name

    def note_reply(self, call: Call) -> None:
        """Takes note of a model's reply, which may begin a hand-off."""
        if call.request and call.reply and self._learns_names and not self._is_endless:
            self.roster.replied(call.request, call.reply)
            if not self._is_alone:
                self._tracker.replied(call.agent or self.speaker, call.reply)

    def note_request(
        self, relay: Relay, pid: int, dialect: Dialect, request: ModelRequest, body: dict[str, Any]
    ) -> dict[str, Any]:
        """Takes note of a model request of the command `pid`. Returns its body as the faults on hand-offs leave it."""
        if self._learns_names:
            self.roster.learn_names(body)
        if self._is_alone:
            return body
        agent = self._identify(relay, pid, request)
        self.speaker = agent
        if len(self.roster.members) > 1:
            self._name_everyone()
        if not self._is_endless:
            for handoff in self._tracker.received(agent, request):
                self._note_rewordings(handoff, self.hand_over(handoff))
        for rewording in self._rewordings:
            if rewording.sender != agent:
                body = rewording.applied_to(dialect, request, body)
        return body

    def hand_over(self, handoff: Handoff, alterable: bool = True) -> list[str]:
        """Enters a hand-off as a call, and returns the texts that the receiver is to get."""
        if self._is_alone or self._is_endless:
            return handoff.texts
        call = handoff.as_call()
        self._name_everyone()
        self._sink.enter(call)
        if not alterable:
            call.result = None  # which no fault on the content can hit
        armed = self._schedule.due(call)
        if armed is None:
            return handoff.texts
        action = self._faults.apply(armed, call)
        if isinstance(action, Reword):
            texts = action.edit(handoff.texts)
            call.true_result = call.result
            call.result = "\n".join(texts)
            return texts
        if isinstance(action, Hold):
            self._delays.append((call, action.seconds))
        elif action is not None:
            kind = type(action).__name__
            self._sink.give_up(f'the fault "{call.fault}" returned {kind}, which a hand-off cannot show')
        return handoff.texts

    async def wait(self) -> None:
        """Holds the receiver up for as long as a fault delays its hand-off. Call it inside `clock.busy()`."""
        while self._delays:
            call, seconds = self._delays.pop()
            try:
                await self._clock.hold(seconds)
            finally:
                call.ended = self._clock.now()

    def _identify(self, relay: Relay, pid: int, request: ModelRequest) -> str:
        """Returns the name of the agent that is making a model request."""
        header = next(filter(None, map(relay.headers.get, HEADERS)), "")
        clues = AgentClues.of(request, header, self._script_behind(relay, pid))
        transfer = agent_called_by(self._tracker.transferring_to)
        return self.roster.identify(
            clues, self.speaker, transfer, lambda: agent_called_by(self._tracker.calling_tool(request))
        )

    def _note_rewordings(self, handoff: Handoff, texts: list[str]) -> None:
        for place, (old, new) in enumerate(zip(handoff.texts, texts, strict=True)):
            if new != old:
                self._rewordings.append(_Rewording(handoff.sender, old, new, handoff.result_ids.get(place, "")))

    def _name_everyone(self) -> None:
        """Marks the run as a team's, and labels the calls that were made before that was known."""
        self.roster.is_team = True
        first = next(iter(self.roster.members), CALLER)
        for call, name in self._unnamed:
            call.agent = call.agent or name or first
        self._unnamed.clear()

    def _script_behind(self, relay: Relay, pid: int) -> str:
        """Returns the name of the script that sent the request, or "" for the command's own process."""
        port = relay.agent_port
        if not (pid and port and self._looks_at_processes):
            return next((clues.process for clues in self.roster.members.values()), "")
        if port not in self._scripts:
            self._scripts[port] = script_at(pid, port) or ""
        return self._scripts[port]
