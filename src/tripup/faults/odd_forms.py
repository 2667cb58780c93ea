"""The faults that send a model's true reply in an unusual form. A server keeps to its habits, so these last."""

from tripup.core.calls import Call
from tripup.faults.actions import Action, Restyle
from tripup.faults.base import FOREVER, MODEL, ODD_REPLY, Hit, fault
from tripup.faults.once import is_streamed, takes
from tripup.protocols import DIALECTS
from tripup.protocols.habits import CHUNKINGS, FRAMINGS, NO_DONE, has_habit

_FEWEST_TOOL_CALLS = {"plain-stop": 1, "repeated-id": 1, "no-index": 1, "interleaved": 2, "same-index": 2}


def _shown_by(call: Call, habits: tuple[str, ...]) -> tuple[str, ...]:
    """Returns those of the habits that this call's reply can show."""
    if not call.reply:
        return ()
    dialect = DIALECTS[call.dialect]
    tool_calls = len(call.reply.tool_calls)
    known = (habit for habit in habits if has_habit(dialect, habit, is_streamed(call)))
    return tuple(habit for habit in known if tool_calls >= _FEWEST_TOOL_CALLS.get(habit, 0))


def _restyled(hit: Hit, *habits: str) -> Action | None:
    if not takes(hit, lambda call: _shown_by(call, habits)):
        return None
    return Restyle(_shown_by(hit.call, habits))


@fault(
    "odd-framing",
    seams=MODEL,
    family=ODD_REPLY,
    times=FOREVER,
    options={"how": ("all", *FRAMINGS, "long-line")},
    variants=[{}, {"how": "long-line"}],
    seen=[
        "https://github.com/deepnoodle-ai/dive/pull/206",
        "https://github.com/dataelement/Clawith/pull/106",
        "https://github.com/Routstr/routstr-core/pull/543",
        "https://github.com/deeplethe/utopia/pull/764",
        "https://github.com/ferro-labs/ai-gateway/issues/129",
    ],
)
def odd_framing(hit: Hit) -> Action | None:
    """A sound stream has comments and pings, no space after `data:`, CRLF line ends, and is split at any byte.

    `how` picks one of these, to find which the agent cannot read. With `how=long-line`, one event is a line of
    100 kB, as a large tool call or signature makes it.
    """
    how = hit.options["how"]
    if how == "all":
        return _restyled(hit, *FRAMINGS)
    return _restyled(hit, how)


@fault(
    "odd-fields",
    seams=MODEL,
    family=ODD_REPLY,
    times=FOREVER,
    options={"how": ("null", "missing", "empty")},
    variants=[{}, {"how": "missing"}, {"how": "empty"}],
    seen=[
        "https://github.com/microsoft/foundry-local/issues/173",
        "https://github.com/run-llama/llama_index/issues/7640",
        "https://github.com/SWE-agent/SWE-agent/issues/44",
        "https://github.com/LiveBench/LiveBench/pull/443",
    ],
)
def odd_fields(hit: Hit) -> Action | None:
    """A sound reply's optional fields, such as `usage` and `tool_calls`, are null, missing or empty.

    With `how=empty`, a stream also starts and ends with a chunk that has no choices.
    """
    return _restyled(hit, hit.options["how"])


@fault(
    "odd-chunks",
    seams=MODEL,
    family=ODD_REPLY,
    times=FOREVER,
    options={"how": CHUNKINGS},
    variants=[{}, {"how": "interleaved"}, {"how": "no-output"}],
    seen=[
        "https://github.com/ag-ui-protocol/ag-ui/issues/2006",
        "https://github.com/earendil-works/pi/issues/2745",
        "https://github.com/maximhq/bifrost/issues/1829",
        "https://github.com/jin-bo/agentao/pull/117",
        "https://github.com/huggingface/smolagents/issues/1569",
        "https://github.com/NousResearch/hermes-agent/issues/8259",
        "https://github.com/NousResearch/hermes-agent/issues/11179",
    ],
)
def odd_chunks(hit: Hit) -> Action | None:
    """A sound stream is divided into chunks in another way.

    All of it comes with the finish reason, the deltas of parallel calls take turns, or `response.completed` does not
    repeat the output. OpenAI's own stream helper cannot read the other forms, which run only when named: each delta
    of a tool call repeats its id and name, has no `index`, or has an `index` of 0.
    """
    return _restyled(hit, hit.options["how"])


@fault(
    "odd-stop",
    seams=MODEL,
    family=ODD_REPLY,
    times=FOREVER,
    options={"how": ("plain-stop", "null-stop", NO_DONE)},
    seen=[
        "https://github.com/vercel/workflow/issues/1387",
        "https://github.com/can1357/oh-my-pi/pull/12224",
        "https://github.com/can1357/oh-my-pi/issues/9433",
    ],
)
def odd_stop(hit: Hit) -> Action | None:
    """A reply holds a whole tool call, and its finish reason is `stop`.

    Three forms run only when named, since an agent has grounds to refuse them: the same with Anthropic's `end_turn`,
    a finish reason of null, and a stream with no `[DONE]`.
    """
    if hit.planning and DIALECTS[hit.call.dialect].protocol == "anthropic":
        return None
    return _restyled(hit, hit.options["how"])


@fault("null-choices", seams=MODEL, family="bad-reply", seen=["https://github.com/pydantic/pydantic-ai/issues/5165"])
def null_choices(hit: Hit) -> Action | None:
    """One more chunk, whose `choices` is null, comes in a sound stream. OpenAI's own stream helper fails on it."""
    return _restyled(hit, "null-choices")
