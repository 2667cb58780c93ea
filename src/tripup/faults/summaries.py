"""The faults of a full context window, and of the summary with which an agent makes room in it."""

import re

from tripup.core.calls import Call
from tripup.core.neutral import ModelReply, ModelRequest, Problem, Stop, Text
from tripup.core.values import canonical
from tripup.faults.actions import Action, Answer, Refuse
from tripup.faults.base import FOREVER, MODEL, Hit, fault
from tripup.faults.once import takes

_SUMMARISE = re.compile(r"\b(summari[sz]e|condense)\b", re.IGNORECASE)
_OF_SUMMARIES = re.compile(r"summar|condens|compact|compress", re.IGNORECASE)
_INSTRUCTION = 2000  # characters at each end of a prompt; the conversation that it quotes lies between
_FAILURES: dict[str, Action] = {
    "blank": Answer(ModelReply((Text(""),), Stop.END), detail="with an empty summary"),
    "error": Refuse(Problem.SERVER_ERROR, detail="with an error for the summary"),
}


def asks_for_summary(call: Call, task: str) -> bool:
    """Returns whether the agent's own prompt, and not the user's task, asks the model for a summary."""
    request = call.request
    if request is None or not request.messages or request.messages[-1].role != "user":
        return False
    prompts = [request.messages[-1].text]
    if not request.tools:
        prompts += [message.text for message in request.messages if message.role == "system"]
    asks = _SUMMARISE if request.tools else _OF_SUMMARIES
    own = [prompt.replace(task, "") for prompt in prompts]
    return any(asks.search(prompt[:_INSTRUCTION]) or asks.search(prompt[-_INSTRUCTION:]) for prompt in own)


def _is_summary(hit: Hit, call: Call) -> bool:
    return asks_for_summary(call, hit.baseline.task if hit.baseline else "")


def _size(request: ModelRequest) -> int:
    return len(canonical([request.messages, request.tools]))


@fault(
    "context-full",
    seams=MODEL,
    family="permanent",
    reaches=False,
    times=FOREVER,
    options={"room": ("less", "none"), "summary": ("works", *_FAILURES)},
    variants=[{}, {"room": "none"}, {"summary": "blank"}, {"summary": "error"}],
    seen=[
        "https://github.com/code-yeongyu/oh-my-openagent/issues/1293",
        "https://github.com/docker/docker-agent/pull/2235",
        "https://github.com/OpenHands/OpenHands/issues/9937",
    ],
)
def context_full(hit: Hit) -> Action | None:
    """The request is just too long for the model's window, and so is every later one that is not shorter.

    With `room=none` no shorter one fits either, as when the tools and the room for the reply fill the window. A request
    for a summary always fits; with `summary` it gets a `blank` reply or an `error`. A sweep hits the last step.
    """
    call = hit.call
    assert call.request
    refused = hit.first.request if hit.first else None
    if refused is None:
        is_planned = takes(hit, lambda one: not _is_summary(hit, one), last=True)
        return Refuse(Problem.CONTEXT_OVERFLOW) if is_planned else None
    if _is_summary(hit, call) or (refused.tools and not call.request.tools):
        return _FAILURES.get(hit.options["summary"])
    if call.request.model != refused.model:  # it has a window of its own
        return None
    has_room = hit.options["room"] == "less" and _size(call.request) < _size(refused)
    return None if has_room else Refuse(Problem.CONTEXT_OVERFLOW)


@fault(
    "summary-fails",
    seams=MODEL,
    family="bad-reply",
    reaches=False,
    times=FOREVER,
    options={"how": tuple(_FAILURES)},
    variants=[{}, {"how": "error"}],
    seen=[
        "https://github.com/CodebuffAI/freebuff/issues/1166",
        "https://github.com/mindsdb/anton/pull/310",
        "https://github.com/openclaw/openclaw/issues/23533",
    ],
)
def summary_fails(hit: Hit) -> Action | None:
    """Every request for a summary gets a `blank` reply or an `error`, while the agent's other requests work."""
    if not takes(hit, lambda call: _is_summary(hit, call)):
        return None
    return _FAILURES[hit.options["how"]]
