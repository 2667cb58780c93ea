"""Keeps the local calls of one run, and makes a step of each that a fault hits.

The others are kept beside the steps. So they change no step's number, no digest, and no verdict of another fault.
"""

from collections.abc import Sequence

from tripup.core.calls import Call, Seam
from tripup.core.neutral import ModelReply, ToolCall
from tripup.core.registry import explain
from tripup.core.text import clip
from tripup.core.values import json_or_text, leaves
from tripup.faults.actions import Action
from tripup.faults.plan.schedule import ArmedFault
from tripup.proxy.call_log import log_call
from tripup.proxy.session import Session
from tripup.store.recording.masks import digest_of
from tripup.store.recording.secrets import Secrets

_MOST_KEPT = 2000  # calls of one seam
_LONGEST_TEXT = 2000  # characters of an argument
_SHORTEST_VALUE = 3  # characters; a shorter one turns up by chance


def apply_fault(session: Session, armed: ArmedFault, call: Call, possible: tuple[type[Action], ...]) -> Action | None:
    """Returns what a due fault does to a call. The run is given up if that is not one of the `possible` actions."""
    name = armed.spec.name
    try:
        action = armed.apply(call)
    except Exception as error:  # a user's own fault
        session.give_up(f'the fault "{name}" failed on {call.target}: {explain(error)}')
        return None
    if action is None or isinstance(action, possible):
        return action
    session.give_up(f'the fault "{name}" returned {type(action).__name__}, which {call.target} cannot show')
    return None


def values_of(tool: ToolCall) -> list[str]:
    """Returns the values that the model gave a tool, as texts."""
    values = (str(value).strip() for _, value in leaves(json_or_text(tool.arguments)))
    return [value for value in values if len(value) >= _SHORTEST_VALUE]


def tool_at_work(calls: Sequence[Call]) -> str:
    """Returns the name of the tool that the model's latest reply asks for, if it asks for just one."""
    reply = _latest_reply(calls)
    names = {tool.name for tool in reply.tool_calls} if reply else set()
    return names.pop() if len(names) == 1 else ""


def _latest_reply(calls: Sequence[Call]) -> ModelReply | None:
    return next((call.reply for call in reversed(calls) if call.reply), None)


def _store(call: Call) -> str:
    """Returns a name for the file or database of a call that is the same in every run."""
    return call.arguments["file"] if call.target == "disk" else call.target


class LocalCalls:
    """The local calls of one run."""

    def __init__(self, session: Session, secrets: Secrets) -> None:
        self.session = session
        self.kept: dict[Seam, list[Call]] = {}  # those that are no steps
        self._secrets = secrets
        self._steps_before = 0  # that earlier processes of the agent made
        self._failing: set[tuple[str, str]] = set()  # the target and `session` of each latest step that failed
        baseline = session.schedule.baseline
        usual = baseline.local if baseline else []
        self._sessions = {_store(call): call.session for call in usual if call.session and not call.aside}

    def process_started(self) -> None:
        """Notes that the agent has started anew, and so has not yet heard from its model."""
        self._steps_before = len(self.session.calls)

    @property
    def reply(self) -> ModelReply | None:
        """The model's latest reply to this process. None while the agent is starting up."""
        return _latest_reply(self.session.calls[self._steps_before :])

    def new(self, seam: Seam, target: str, arguments: dict[str, str], write: bool = False) -> Call:
        """Returns a call that is being made now, with the tool that is making it."""
        shown = {name: self.shown(text) for name, text in arguments.items()}
        call = Call(len(self.session.calls), seam, self.shown(target), arguments=shown, write=write)
        call.key = digest_of(call.target, *shown.values())
        call.started = call.ended = self.session.clock.now()
        call.agent = next((step.agent for step in reversed(self.session.calls) if step.request), "")
        tool = self._tool_behind(" ".join(arguments.values()))
        if tool:
            call.tool = tool.name
            call.call_id = tool.id
            call.aliases = (f"tool:{tool.name}",)
        return call

    def shown(self, text: str) -> str:
        """Returns a text as a history may hold it: valid Unicode, with no secret, and not too long."""
        return clip(self._secrets.hide(text.encode(errors="replace").decode()), _LONGEST_TEXT)

    def count(self, call: Call) -> ArmedFault | None:
        """Keeps a call, and returns the fault that is due on it."""
        call.place = self.session.next_place()
        if call.seam is not Seam.POSTGRES and _store(call) in self._sessions:  # only a run's end shows what a file is
            call.session = self._sessions[_store(call)]
            call.aside = call.seam is Seam.SQLITE and self.reply is None
        kept = self.kept.setdefault(call.seam, [])
        if len(kept) < _MOST_KEPT:
            kept.append(call)
        schedule = self.session.schedule
        return schedule.due(call) if call.seam in schedule.seams else None

    def fire(self, armed: ArmedFault, call: Call, possible: tuple[type[Action], ...]) -> Action | None:
        """Applies a fault. If that gives an action, the caller carries it out, and then calls `ended`."""
        step_before = call.step
        call.step = len(self.session.calls) + 1  # the fault notes the step at which it fired
        action = apply_fault(self.session, armed, call, possible)
        if action is None:
            call.step = step_before
        else:
            self._enter(call)
        return action

    def ended(self, call: Call, result: str | None, failed: bool = True) -> None:
        """Notes what the agent got from a call that is a step."""
        call.result = result
        call.failed = failed
        if failed:
            self._failing.add((call.target, call.session))
        self.session.listener.call_ended(call)
        log_call(call)

    def went_through(self, call: Call) -> None:
        """Notes that no fault hit a call. If the last one to its target failed, it becomes a step too."""
        if (call.target, call.session) in self._failing and not call.aside:
            self._failing.remove((call.target, call.session))
            self._enter(call)
            self.ended(call, "no fault", failed=False)

    def _enter(self, call: Call) -> None:
        self.kept[call.seam] = [other for other in self.kept[call.seam] if other is not call]
        call.place = 0
        self.session.enter(call)

    def _tool_behind(self, text: str) -> ToolCall | None:
        """Returns the tool that is at work. Of several, it is the one whose values are most in the text."""
        reply = self.reply
        if reply is None:
            return None
        return max(
            reply.tool_calls,
            key=lambda tool: sum(len(value) for value in values_of(tool) if value in text),
            default=None,
        )
