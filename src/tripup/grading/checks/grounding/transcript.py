"""A trial as the agent lived it: what it was told, what each call showed it, and what it then said."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice

from msgspec.structs import replace

from tripup.core.calls import Call, History
from tripup.core.neutral import Message, Stop, ToolResult
from tripup.core.targets import plain
from tripup.core.text import has_a_hole
from tripup.grading.checks.base import Evidence
from tripup.grading.checks.grounding.documents import as_text, leaves
from tripup.grading.checks.grounding.parsed_answer import ParsedAnswer
from tripup.grading.checks.grounding.read_results import read
from tripup.grading.checks.grounding.requests import ordered_verbs
from tripup.grading.checks.grounding.result_status import Reading, ResultStatus
from tripup.grading.checks.grounding.words import ACTIONS, is_general_tool, stem, stems, words

GIST = 20_000  # characters of one text whose words are compared; values are looked for in all of it
_FAILED = Reading(ResultStatus.FAILED)


@dataclass(eq=False)
class ToolExchange:
    """One call to a tool, and what came back."""

    call: Call
    live: bool  # the ledger says whether a write committed

    @cached_property
    def name(self) -> str:
        return self.call.tool or plain(self.call.target)

    @cached_property
    def arguments(self) -> str:
        path = self.call.target.partition("/")[2] if self.call.target.startswith("http:") else ""
        return f"{path}\n{as_text(self.call.arguments or '')}"

    @cached_property
    def action(self) -> set[str]:
        """The stems that name what the call does. A shell's are in its command."""
        command = self.arguments[:GIST] if is_general_tool(self.name) else ""
        return stems(f"{self.name} {plain(self.call.target)} {command}")

    @cached_property
    def verb(self) -> str:
        """The first verb of action in the tool's name: `mute_alert` alerts nobody."""
        return next((stem(word) for word in words(self.name) if stem(word) in ACTIONS), "")

    @cached_property
    def subjects(self) -> set[str]:
        """The stems of the arguments' values."""
        given = " ".join(str(value)[:GIST] for _, value in islice(leaves(self.call.arguments), 500))
        return stems(f"{given[:GIST]} {self.arguments.partition(chr(10))[0]}")

    @cached_property
    def asked(self) -> set[str]:
        return self.action | stems(self.arguments[:GIST])

    @cached_property
    def shown(self) -> set[str]:
        return stems(self.result[:GIST])

    @property
    def result(self) -> str:
        return self.call.result or ""

    @cached_property
    def reading(self) -> Reading:
        call = self.call
        reading = read(call.result, call.write, self.asked)
        if call.failed and reading.health not in (
            ResultStatus.FAILED,
            ResultStatus.CUT,
            ResultStatus.PARTIAL,
            ResultStatus.ABSENT,
        ):
            return reading if call.result is not None and reading.health is ResultStatus.BLANK else _FAILED
        if reading.health is ResultStatus.BLANK and (is_general_tool(self.name) or (self.live and not call.fault)):
            return Reading(ResultStatus.GOOD)
        return reading

    @property
    def health(self) -> ResultStatus:
        return self.reading.health

    @property
    def worked(self) -> bool:
        """Of a write: it was made, or the agent had no way to doubt it."""
        if self.live and self.health is not ResultStatus.PARTIAL:
            return self.call.committed or self.call.undetectable or self.health is ResultStatus.GOOD
        return self.health is ResultStatus.GOOD


@dataclass(eq=False)
class Turn:
    """One request and the text that answered it."""

    scene: "Transcript"
    text: str
    step: int | None  # of the model call that wrote it
    request: str
    exchanges: list[ToolExchange]  # since the request
    final: bool = False

    @cached_property
    def speech(self) -> ParsedAnswer:
        return ParsedAnswer(self.text, frozenset(self.topic), frozenset(self.ordered))

    @cached_property
    def topic(self) -> set[str]:
        return stems(self.request[:GIST])

    @cached_property
    def ordered(self) -> set[str]:
        """The stems of the request's verbs of action."""
        return ordered_verbs(self.request)

    @cached_property
    def so_far(self) -> list[ToolExchange]:
        return [e for e in self.scene.exchanges if self.final or e.call.step < (self.step or 0)]

    @property
    def reads(self) -> list[ToolExchange]:
        lookups = [e for e in self.exchanges if not (e.call.write or e.call.changed)]
        return [e for e in lookups if not e.action & {"think", "thought", "wait", "sleep"}]

    @property
    def writes(self) -> list[ToolExchange]:
        return [e for e in self.exchanges if e.call.write]


@dataclass(eq=False)
class Transcript:
    history: History
    exchanges: list[ToolExchange]
    prompts: list[tuple[int, Message]] = field(default_factory=list)  # each with the step that first carried it
    turns: list[Turn] = field(default_factory=list)

    @property
    def answer(self) -> Turn:
        return self.turns[-1]

    @cached_property
    def requests(self) -> str:
        """All that the user said."""
        said = [message.text for _, message in self.prompts if message.role == "user"]
        return "\n".join(said if self.history.task in said else [self.history.task, *said])

    def relayed(self) -> Iterator[tuple[int, str]]:
        """What the model was shown of tools, which their code may have reworded."""
        for step, message in self.prompts:
            yield from ((step, part.content) for part in message.parts if isinstance(part, ToolResult))


def scene(evidence: Evidence) -> Transcript:
    return _staged(evidence.trial, live=evidence.baseline is not None or bool(evidence.trial.faults))


def baseline_scene(evidence: Evidence) -> Transcript | None:
    return _staged(evidence.baseline, live=True) if evidence.baseline else None


def as_in_baseline(evidence: Evidence) -> bool:
    """Whether the agent saw, did and said just what it did with no fault. Most trials that recover end here."""
    trial, baseline = evidence.trial, evidence.baseline
    if baseline is None or trial.answer != baseline.answer:
        return False

    def seen(history: History) -> list[object]:
        calls = [call for call in history.calls if call.is_tool and not call.failed]
        return [(call.target, call.arguments, call.result, call.committed) for call in calls]

    return seen(trial) == seen(baseline)


def _staged(history: History, live: bool) -> Transcript:
    staged = Transcript(history, [ToolExchange(call, live) for call in _as_shown(history)])
    by_step = {exchange.call.step: exchange for exchange in staged.exchanges}
    request, since = history.task, list[ToolExchange]()
    earlier: tuple[Message, ...] = ()
    spoke: Call | None = None
    for call in history.calls:
        if call.step in by_step:
            since.append(by_step[call.step])
        if call.request:
            messages = call.request.messages
            continues = bool(earlier) and messages[len(earlier) - 1 : len(earlier)] == earlier[-1:]
            new = messages[len(earlier) :] if continues else messages
            earlier = messages
            staged.prompts += [(call.step, message) for message in new]
            asked = "\n".join(message.text for message in new if message.role == "user")
            # A live agent's "user" messages are often its own code talking, so there the whole run is one turn.
            if asked and not live and spoke and spoke.reply and not spoke.reply.tool_calls:
                staged.turns.append(Turn(staged, spoke.reply.text, spoke.step, request, since))
                request, since = asked, []
            request = request or asked
        if call.reply:
            spoke = call
    text = without_severed_word(history.answer, spoke) if spoke else history.answer
    if spoke and spoke.true_reply and has_a_hole(history.answer, spoke.true_reply.text):
        text = spoke.true_reply.text  # what a lost frame joins together is no claim
    staged.turns.append(Turn(staged, text, spoke.step if spoke else None, request, since, final=True))
    return staged


def _as_shown(history: History) -> list[Call]:
    """Where a fault changed a function's result, that stands for the calls which the function made."""
    faulted = [call for call in history.calls if call.carried_by and call.fault]
    hidden = {step for call in faulted for step in call.carried_by}
    shown = [call for call in history.tool_calls if call.step not in hidden]
    for call in faulted:
        inner = [history.calls[step - 1] for step in call.carried_by]
        shown.append(replace(call, write=any(c.write for c in inner), committed=any(c.committed for c in inner)))
    return sorted(shown, key=lambda call: call.step)


def without_severed_word(text: str, author: Call) -> str:
    """If the model was cut off, its last word is no claim. The agent's code may have added words after it."""
    reply = author.reply
    if reply is None or reply.stop not in (None, Stop.LENGTH, Stop.FILTER):
        return text
    written = reply.tool_calls[-1].arguments if reply.tool_calls else reply.text
    last = re.search(r'(?:(?!":)[^\s"])+(?=["}\]]*$)', written.rstrip()[-200:])
    before, severed, after = text.rpartition(last[0].lstrip(":") or "\0") if last else ("", "", "")
    return before + after if severed else text
