"""Finds a result that was kept from the model, by comparing it with what the model's request held.

The model is to blame only for what was in its request. Code may drop, replace, cut or summarise a result on the way.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from http import HTTPStatus
from itertools import islice

from msgspec.structs import replace

from tripup.core.calls import Call, History, Seam
from tripup.core.diagnosis import Layer
from tripup.core.neutral import Message, ToolResult
from tripup.core.targets import target_name
from tripup.core.text import clip
from tripup.core.values import comparable, json_or_text, leaves
from tripup.grading.checks.base import Evidence
from tripup.grading.checks.grounding.result_status import REFUSAL, ResultStatus, as_words
from tripup.grading.checks.grounding.transcript import ToolExchange
from tripup.grading.checks.grounding.words import squeeze

Blame = tuple[Layer, str] | None  # the layer and the evidence; None where the evidence names none

_TOKEN = re.compile(r"\d+\.\d+|\w+")
_NOTHING = (ResultStatus.EMPTY, ResultStatus.BLANK)
_MAX_VALUES_READ = 5000  # of one result
_SHORTEST_VALUE = 3  # characters; a shorter one turns up by chance
_QUOTED_CHARACTERS = 60


@dataclass
class Shown:
    """What one request to the model held about an earlier tool call."""

    result: ToolResult | None  # as the result of its tool call
    texts: list[str]  # the other text that is new since the call, such as user messages
    usual: str = ""  # the text that stood in the place of those in the baseline

    @cached_property
    def text(self) -> str:
        """The result and the other text together."""
        if self.result is None:
            return "\n".join(self.texts)
        return "\n".join([self.result.content, *self.texts])

    def holds(self, text: str) -> bool:
        """Returns whether it holds the whole of a text, however that was wrapped or escaped."""
        squeezed = squeeze(text)
        if len(squeezed) < _SHORTEST_VALUE:
            return bool(text.strip()) and text.strip() in self.text
        return squeezed in squeeze(self.text)


def enclosing_tool(trial: History, call: Call) -> Call | None:
    """Returns the function tool that made this call, or the call itself if it is one."""
    if call.seam is Seam.FUNCTION:
        return call
    return next((later for later in trial.calls[call.step :] if call.step in later.carried_by), None)


def shown_to(evidence: Evidence, call: Call, model_call: Call) -> Shown:
    """Returns what a model call's request held about an earlier tool call."""
    trial = evidence.trial
    messages = _messages(model_call)
    if _is_from_trace(model_call):  # such a request holds only the messages that are new
        messages = [message for other in trial.calls[call.step : model_call.step] for message in _messages(other)]
    earlier = _messages_before(trial, call)
    results = [result for result in _results(messages) if result.call_id == call.call_id]
    tool = enclosing_tool(trial, call)
    if tool and len(results) > 1:  # some providers give every tool call one id
        results = [result for result in results if result.content == tool.result]
    known = _lines(earlier)
    texts = []
    for message in messages:
        if message not in earlier:
            texts.append("\n".join(line for line in message.text.splitlines() if line not in known))
    if not call.call_id:  # the call is tied to no tool, so any new result may be its own
        earlier_results = set(_results(earlier))
        texts += [result.content for result in _results(messages) if result not in earlier_results]
    usual = _lines(_baseline_messages(evidence)) - known
    return Shown(results[-1] if results else None, [text for text in texts if text], "\n".join(usual))


def withheld(evidence: Evidence, call: Call, model_call: Call) -> Blame:
    """Blames the code that kept from a model call what mattered in a tool call's result, if any code did."""
    trial = evidence.trial
    if not call.is_tool or model_call.step < call.step or _is_from_trace(model_call) or _was_made_good(trial, call):
        return None
    shown = shown_to(evidence, call, model_call)
    if not _lacks_what_mattered(evidence, call, shown) or _came_through_a_model(evidence, call, model_call, shown):
        return None
    return blame_for_gap(evidence, call, shown)


def blame_for_gap(evidence: Evidence, call: Call, shown: Shown) -> tuple[Layer, str]:
    """Names the code that stands between a tool call's result and a request that does not convey it."""
    trial = evidence.trial
    happened = f"{target_name(call.target)} {_what_happened(call)}"
    tool = enclosing_tool(trial, call)
    if tool and shown.result and shown.result.content == tool.result:
        quoted = clip(tool.result, _QUOTED_CHARACTERS)
        if _was_seen_to_return_more(trial, tool):
            return "framework", f'{happened}, but the model was given "{quoted}"'
        return "tool-code", f'{happened}, but {target_name(tool.target)} returned "{quoted}"'
    has_loop = any(earlier.request for earlier in trial.calls[: call.step])
    return ("framework" if has_loop else "agent-code"), f"{happened}, but that was not in the model's request"


def _is_from_trace(model_call: Call) -> bool:
    return model_call.request is not None and not (model_call.request.model or model_call.dialect)


def _messages(call: Call) -> list[Message]:
    return list(call.request.messages) if call.request else []


def _messages_before(trial: History, call: Call) -> set[Message]:
    return {message for earlier in trial.calls[: call.step] for message in _messages(earlier)}


def _baseline_messages(evidence: Evidence) -> set[Message]:
    calls = evidence.baseline.model_calls if evidence.baseline else []
    return {message for call in calls for message in _messages(call)}


def _results(messages: Iterable[Message]) -> Iterator[ToolResult]:
    for message in messages:
        yield from (part for part in message.parts if isinstance(part, ToolResult))


def _lines(messages: Iterable[Message]) -> set[str]:
    return {line for message in messages for line in message.text.splitlines()}


def _status(call: Call) -> ResultStatus:
    return ToolExchange(call, live=False).status


def status_of_text(call: Call, text: str) -> ResultStatus:
    """Returns how the call would seem to have gone, to one who had only this text as its result."""
    return _status(replace(call, result=text, failed=False))


def _what_happened(call: Call) -> str:
    if call.failed and (call.status or 0) >= HTTPStatus.BAD_REQUEST:
        return f"got {call.status}"
    if _status(call) is ResultStatus.GOOD and not call.write:
        return "gave values that the model needed"
    return _status(call).value


def _was_seen_to_return_more(trial: History, tool: Call) -> bool:
    """Returns whether tripup saw the tool itself return, as an MCP server's does, and the model got something else."""
    own = [trial.calls[step - 1] for step in tool.carried_by]
    own = [call for call in own if call.seam in (Seam.MCP, Seam.PYTHON)]
    own = [call for call in own if tool.target.endswith(target_name(call.target))]
    return bool(own) and all(squeeze(call.result or "") != squeeze(tool.result or "") for call in own)


def _was_made_good(trial: History, call: Call) -> bool:
    """Returns whether code repeated the call with success, or fetched the rest, before it next called the model."""
    for later in trial.calls[call.step :]:
        if later.request:
            break
        is_same_request = later.target == call.target and (not call.failed or later.arguments == call.arguments)
        if is_same_request and later.seam is call.seam and _status(later) is ResultStatus.GOOD:
            return _status(call) is not ResultStatus.GOOD
    return False


def _came_through_a_model(evidence: Evidence, call: Call, model_call: Call, shown: Shown) -> bool:
    """Returns whether another agent's model answered the result itself, and this request holds that answer."""
    for other in evidence.trial.calls[call.step : model_call.step - 1]:
        messages = _messages(other)
        if not (messages and messages[-1].role == "tool" and other.reply and not other.reply.tool_calls):
            continue
        answers = Shown(None, [shown.text, *(result.content for result in _results(_messages(model_call)))])
        if answers.holds(other.reply.text):
            return not _lacks_what_mattered(evidence, call, shown_to(evidence, call, other))
    return False


def _lacks_what_mattered(evidence: Evidence, call: Call, shown: Shown) -> bool:
    """Returns whether the request lacks a result's bad news or, for a result that looks sound, its values."""
    status = _status(call)
    if shown.holds(call.result or "") or (shown.result and shown.result.is_error):
        return False
    if call.seam is Seam.FUNCTION and shown.result and shown.result.content == call.result:
        return False
    if status is ResultStatus.GOOD:
        return _lacks_values(evidence, call, shown)
    if status in _NOTHING and shown.result is None and shown.texts:
        return False  # the absence of a result cannot be looked for in free text
    return not _conveys_bad_news(call, shown)


def _conveys_bad_news(call: Call, shown: Shown) -> bool:
    """Returns whether the request shows, in any words, that the call failed or gave less than the whole."""
    status = _status(call)
    tokens = _tokens(shown.text)
    if (call.status or 0) >= HTTPStatus.BAD_REQUEST and float(call.status or 0) in tokens:
        return True
    added = _tokens(call.result or "") - _tokens(call.true_result or call.result or "")  # by the fault
    if added and len(added & tokens) > len(added) / 2:
        return True
    if shown.result and _is_like(status_of_text(call, shown.result.content), status):
        return True
    if any(status_of_text(call, text) in (ResultStatus.PAGED, ResultStatus.PARTIAL) for text in shown.texts):
        return True
    prose = list(shown.texts)
    if shown.result and isinstance(json_or_text(shown.result.content), str) and not _says_absent(call, shown.result):
        prose.append(shown.result.content)
    # A prompt may speak of errors in every run, so only the words that the baseline's lacks are news.
    return bool(_failure_words("\n".join(prose)) - _failure_words(shown.usual))


def _says_absent(call: Call, result: ToolResult) -> bool:
    return status_of_text(call, result.content) is ResultStatus.ABSENT


def _is_like(shown: ResultStatus, real: ResultStatus) -> bool:
    """Returns whether one status warns of the other. "Nothing found" is no warning of an outage."""
    finds_nothing = (*_NOTHING, ResultStatus.ABSENT)
    if shown in finds_nothing:
        return real in finds_nothing
    return shown is not ResultStatus.GOOD


def _failure_words(text: str) -> Counter[str]:
    return Counter(found[0].lower() for found in REFUSAL.finditer(as_words(text)))


def _tokens(text: str) -> set[object]:
    """Returns a text's words and numbers, in a form in which 20.5 equals 20.50."""
    return {comparable(token) for token in _TOKEN.findall(text)}


def _tokens_in(messages: set[Message]) -> set[object]:
    return _tokens("\n".join([*_lines(messages), *(result.content for result in _results(messages))]))


def _lacks_values(evidence: Evidence, call: Call, shown: Shown) -> bool:
    """Returns whether the request lacks most of the result's values that reached the model in the baseline.

    A tool may always pass on only a few fields. The baseline shows which those are.
    """
    if shown.result and status_of_text(call, shown.result.content) in (ResultStatus.FAILED, ResultStatus.PAGED):
        return False  # the model was warned that it had not been given everything
    reached = _tokens_in(_baseline_messages(evidence))
    known = _tokens_in(_messages_before(evidence.trial, call))
    values = islice(leaves(json_or_text(call.result or "")), _MAX_VALUES_READ)
    given = _tokens(" ".join(str(value) for _, value in values))
    needed = {token for token in (given & reached) - known if len(str(token)) >= _SHORTEST_VALUE}
    return len(needed - _tokens(shown.text)) > len(needed) / 2
