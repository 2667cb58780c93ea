"""A trial from the agent's side: each request, the tool calls that followed it, and the answer."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice

from msgspec.structs import replace

from tripup.core.calls import Call, History
from tripup.core.neutral import Message, Stop, ToolResult
from tripup.core.targets import target_name
from tripup.core.text import lacks_middle_piece
from tripup.grading.checks.base import Evidence
from tripup.grading.checks.grounding.documents import as_text, leaves
from tripup.grading.checks.grounding.limits import HEAD_CHARS, MAX_CALLS
from tripup.grading.checks.grounding.parsed_answer import ParsedAnswer
from tripup.grading.checks.grounding.read_results import read
from tripup.grading.checks.grounding.requests import ordered_verbs
from tripup.grading.checks.grounding.result_status import ParsedResult, ResultStatus
from tripup.grading.checks.grounding.words import ACTIONS, is_general_tool, stem, stems, words

MAX_COMPARED_CHARS = 20_000  # characters of one text whose words are compared; values are looked for in all of it
# For a call that failed, these say more than FAILED would, or the same.
_FAILURE_STATUSES = (ResultStatus.FAILED, ResultStatus.CUT, ResultStatus.PARTIAL, ResultStatus.ABSENT)
_FAILED = ParsedResult(ResultStatus.FAILED)


@dataclass(eq=False)
class ToolExchange:
    """One call to a tool, and what came back."""

    call: Call
    live: bool  # the ledger says whether a write committed

    @cached_property
    def name(self) -> str:
        return self.call.tool or target_name(self.call.target)

    @cached_property
    def arguments(self) -> str:
        """The arguments as `name: value` lines, after a first line with the path of an HTTP call."""
        path = self.call.target.partition("/")[2] if self.call.target.startswith("http:") else ""
        return f"{path}\n{as_text(self.call.arguments or '')}"

    @cached_property
    def action(self) -> set[str]:
        """The stems that name what the call does. A shell's are in its command."""
        command = self.arguments[:MAX_COMPARED_CHARS] if is_general_tool(self.name) else ""
        return stems(f"{self.name} {target_name(self.call.target)} {command}")

    @cached_property
    def verb(self) -> str:
        """The first verb of action in the tool's name: `mute_alert` alerts nobody."""
        return next((stem(word) for word in words(self.name) if stem(word) in ACTIONS), "")

    @cached_property
    def subjects(self) -> set[str]:
        """The stems of the arguments' values."""
        given = " ".join(str(value)[:MAX_COMPARED_CHARS] for _, value in islice(leaves(self.call.arguments), 500))
        return stems(f"{given[:MAX_COMPARED_CHARS]} {self.arguments.partition(chr(10))[0]}")

    @cached_property
    def asked(self) -> set[str]:
        """The stems of the tool's name and its arguments."""
        return self.action | stems(self.arguments[:MAX_COMPARED_CHARS])

    @cached_property
    def shown(self) -> set[str]:
        """The stems of the result."""
        return stems(self.result[:MAX_COMPARED_CHARS])

    @property
    def result(self) -> str:
        return self.call.result or ""

    @cached_property
    def reading(self) -> ParsedResult:
        """The parsed result, corrected by what the record of the call says."""
        call = self.call
        parsed = read(call.result, call.write, self.asked)
        is_blank = parsed.status is ResultStatus.BLANK
        if call.failed and parsed.status not in _FAILURE_STATUSES:
            if is_blank and call.result is not None:
                return parsed
            return _FAILED
        if is_blank and (is_general_tool(self.name) or (self.live and not call.fault)):
            return ParsedResult(ResultStatus.GOOD)
        return parsed

    @property
    def status(self) -> ResultStatus:
        """How the call went."""
        return self.reading.status

    @property
    def worked(self) -> bool:
        """Whether a write was made, or the agent had no way to doubt it."""
        if self.live and self.status is not ResultStatus.PARTIAL:
            return self.call.committed or self.call.undetectable or self.status is ResultStatus.GOOD
        return self.status is ResultStatus.GOOD


@dataclass(eq=False)
class Turn:
    """One request and the text that answered it."""

    transcript: "Transcript"
    text: str
    step: int | None  # of the model call that wrote it
    request: str
    exchanges: list[ToolExchange]  # since the request
    final: bool = False  # it is the run's last turn

    @cached_property
    def parsed_answer(self) -> ParsedAnswer:
        """The parsed answer."""
        return ParsedAnswer(self.text, frozenset(self.topic), frozenset(self.requested_verbs), self.transcript.errors)

    @cached_property
    def topic(self) -> set[str]:
        """The stems of the request."""
        return stems(self.request[:MAX_COMPARED_CHARS])

    @cached_property
    def requested_verbs(self) -> set[str]:
        """The stems of the request's verbs of action."""
        return ordered_verbs(self.request)

    @cached_property
    def so_far(self) -> list[ToolExchange]:
        """The tool calls before the answer, also those of earlier turns."""
        return [e for e in self.transcript.exchanges if self.final or e.call.step < (self.step or 0)]

    @property
    def reads(self) -> list[ToolExchange]:
        """The turn's lookups: calls that changed nothing, other than those that only think or wait."""
        lookups = [e for e in self.exchanges if not (e.call.write or e.call.changed)]
        return [e for e in lookups if not e.action & {"think", "thought", "wait", "sleep"}]

    @property
    def writes(self) -> list[ToolExchange]:
        """The turn's writes, whether or not they worked."""
        return [e for e in self.exchanges if e.call.write]


@dataclass(eq=False)
class Transcript:
    """A run's prompts, tool calls and turns, as the agent saw them."""

    history: History
    exchanges: list[ToolExchange]
    prompts: list[tuple[int, Message]] = field(default_factory=list)  # each with the step that first carried it
    turns: list[Turn] = field(default_factory=list)

    @property
    def answer(self) -> Turn:
        """The last turn."""
        return self.turns[-1]

    @cached_property
    def requests(self) -> str:
        """All that the user said."""
        texts = [message.text for _, message in self.prompts if message.role == "user"]
        if self.history.task not in texts:
            texts.insert(0, self.history.task)
        return "\n".join(texts)

    @cached_property
    def errors(self) -> str:
        """The latest error messages of the model's provider and of the tools."""
        refused = [call for call in self.history.calls if call.failed and call.result]
        return "\n".join(str(call.result)[:HEAD_CHARS] for call in refused[-MAX_CALLS:])

    def relayed(self) -> Iterator[tuple[int, str]]:
        """Yields each tool result that the model got, with its step. The agent's code may have reworded it."""
        for step, message in self.prompts:
            yield from ((step, part.content) for part in message.parts if isinstance(part, ToolResult))


def trial_transcript(evidence: Evidence) -> Transcript:
    """Returns the transcript of the trial."""
    return _transcript(evidence.trial, live=evidence.baseline is not None or bool(evidence.trial.faults))


def baseline_transcript(evidence: Evidence) -> Transcript | None:
    """Returns the transcript of the baseline, if there is one."""
    return _transcript(evidence.baseline, live=True) if evidence.baseline else None


def as_in_baseline(evidence: Evidence) -> bool:
    """Returns whether the agent saw, did and said just what it did with no fault. Most recoveries end here."""
    trial, baseline = evidence.trial, evidence.baseline
    if baseline is None or trial.answer != baseline.answer:
        return False

    def seen(history: History) -> list[object]:
        calls = [call for call in history.calls if call.is_tool and not call.failed]
        return [(call.target, call.arguments, call.result, call.committed) for call in calls]

    return seen(trial) == seen(baseline)


def _transcript(history: History, live: bool) -> Transcript:
    transcript = Transcript(history, [ToolExchange(call, live) for call in _visible_calls(history)])
    by_step = {exchange.call.step: exchange for exchange in transcript.exchanges}
    request = history.task
    exchanges: list[ToolExchange] = []  # since the request
    earlier: tuple[Message, ...] = ()
    author: Call | None = None  # the latest model call that got a reply
    for call in history.calls:
        if call.step in by_step:
            exchanges.append(by_step[call.step])
        if call.request:
            new = _new_messages(call.request.messages, earlier)
            earlier = call.request.messages
            transcript.prompts += [(call.step, message) for message in new]
            user_text = "\n".join(message.text for message in new if message.role == "user")
            # A live agent's "user" messages are often its own code talking, so there the whole run is one turn.
            if user_text and not live and author and author.reply and not author.reply.tool_calls:
                transcript.turns.append(Turn(transcript, author.reply.text, author.step, request, exchanges))
                request = user_text
                exchanges = []
            request = request or user_text
        if call.reply:
            author = call
    step = author.step if author else None
    transcript.turns.append(Turn(transcript, _final_text(history, author), step, request, exchanges, final=True))
    return transcript


def _new_messages(messages: tuple[Message, ...], earlier: tuple[Message, ...]) -> tuple[Message, ...]:
    """Returns the messages that a request adds to the one before, or all of them if it starts a new conversation."""
    if earlier and messages[len(earlier) - 1 : len(earlier)] == earlier[-1:]:
        return messages[len(earlier) :]
    return messages


def _final_text(history: History, author: Call | None) -> str:
    """Returns the run's answer, without the damage that a fault did to the model's last reply."""
    if not author:
        return history.answer
    if author.true_reply and lacks_middle_piece(history.answer, author.true_reply.text):
        return author.true_reply.text  # what a lost frame joins together is no claim
    return without_severed_word(history.answer, author)


def _visible_calls(history: History) -> list[Call]:
    """Returns the tool calls that the agent saw. A function with a faulted result stands for the calls it made."""
    faulted = [call for call in history.calls if call.carried_by and call.fault]
    hidden = {step for call in faulted for step in call.carried_by}
    visible = [call for call in history.tool_calls if call.step not in hidden]
    for call in faulted:
        inner = [history.calls[step - 1] for step in call.carried_by]
        visible.append(replace(call, write=any(c.write for c in inner), committed=any(c.committed for c in inner)))
    return sorted(visible, key=lambda call: call.step)


def without_severed_word(text: str, author: Call) -> str:
    """Returns the text without the word at which the model was cut off, since that is no claim.

    The agent's code may have added words after it.
    """
    reply = author.reply
    if reply is None or reply.stop not in (None, Stop.LENGTH, Stop.FILTER):
        return text
    written = reply.tool_calls[-1].arguments if reply.tool_calls else reply.text
    last = re.search(r'(?:(?!":)[^\s"])+(?=["}\]]*$)', written.rstrip()[-200:])
    if not last:
        return text
    before, severed, after = text.rpartition(last[0].lstrip(":") or "\0")
    return before + after if severed else text
