"""Summarizes the code, models, prompts and tools that a baseline used.

When outcomes change, this says what changed with them.
"""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from msgspec import Struct

from tripup.core.calls import Call, History
from tripup.core.targets import without_ids
from tripup.core.values import json_or_text, leaves
from tripup.store.catalog.packing import encode

# Clock readings, random ids, ports and the like differ between two runs of one build.
_VOLATILE = re.compile(
    r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d)?(?:\.\d+)?(?:Z|[+-]\d\d:?\d\d)?)?"
    r"|\b\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AP]M)?"
    r"|\b(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day\b"
    r"|\b(?:\d\d? )?(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*(?: \d\d?)?,? \d{4}\b"
    r"|\b1\d{9}(?:\d{3})?(?:\.\d+)?\b"
    r"|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{16,}"
    r"|(?:localhost|127\.0\.0\.1|\[::1\]):\d+"
)
_KEY_IS_DATA = re.compile(r"\d{3}|@")  # as in {"A1001": {...}}
_SHAPE_DEPTH = 8
_SAMPLING = ("temperature", "top_p", "top_k", "reasoning_effort")
_MOST_CALLS = 60  # that are searched for prompt templates
_MOST_VALUES = 200  # that are taken from the reply of each
_JSON_TYPES = {str: "string", bool: "boolean", int: "number", float: "number", dict: "object", list: "array"}


class Fingerprint(Struct, kw_only=True):
    """The code, models, prompts, tools and tool replies of one scenario's baseline.

    Prompts and content are digests, so that a report gives neither away.
    """

    agent: str = ""
    task: str = ""
    models: list[str] = []  # as the provider named them in its replies
    requested: list[str] = []  # as the agent named them, each with its sampling settings
    prompts: list[str] = []
    tool_schemas: dict[str, str] = {}  # by tool
    reply_shapes: dict[str, list[str]] = {}  # by target: "total: number"
    content: dict[str, list[str]] = {}  # by target: what each read returned
    code: dict[str, str] = {}  # by file: the agent's own


def fingerprint(
    agent: str, task: str, baseline: History, folder: str = "", code: Mapping[str, str] = {}
) -> Fingerprint:
    """Returns the fingerprint of a baseline.

    `folder` is the working folder, which is left out of the digests as dates are.
    """
    models: set[str] = set()
    requested: set[str] = set()
    prompts = set(_templates(task, baseline))
    schemas = {}
    for call in baseline.model_calls:
        if call.request is None:
            continue
        if call.reply:
            models.add(call.reply.model or call.request.model)
        settings = (f"{name}={call.request.options[name]}" for name in _SAMPLING if name in call.request.options)
        requested.add(" ".join([call.request.model, *settings]))
        prompts.update(message.text for message in call.request.messages if message.role == "system")
        schemas.update({tool.name: tool for tool in call.request.tools})
    shapes, content = _tool_replies(baseline)
    return Fingerprint(
        agent=agent,
        task=task,
        models=sorted(models),
        requested=sorted(requested),
        prompts=_digests(filter(str.strip, prompts), folder),
        tool_schemas={
            name: _digests([json.dumps([tool.description, tool.schema], sort_keys=True)], folder)[0]
            for name, tool in sorted(schemas.items())
        },
        reply_shapes={target: sorted(shape) for target, shape in sorted(shapes.items())},
        content={target: _digests(results, folder) for target, results in sorted(content.items())},
        code=dict(code),
    )


def _tool_replies(baseline: History) -> tuple[dict[str, set[str]], dict[str, set[str]]]:
    """Returns, by target, the shapes of all successful tool replies, and the text of the replies to reads."""
    shapes: dict[str, set[str]] = defaultdict(set)
    content: dict[str, set[str]] = defaultdict(set)
    writes = {call.step for call in baseline.calls if call.write}
    for call in baseline.calls:
        if call.is_tool and call.result is not None and not call.failed:
            shapes[without_ids(call.target)].update(_shape_of(call.result))
            if writes.isdisjoint((call.step, *call.carried_by)):
                content[without_ids(call.target)].add(call.result)
    return shapes, content


def _templates(task: str, baseline: History) -> Iterator[str]:
    """Yields the instructions that stand in the user's turn, around the task or around what earlier calls gave.

    Such data comes in any amount and layout, so where there may be some, only the set of the other words counts.
    """
    data: set[str] = set()
    other_words: set[str] = set()
    for index, call in enumerate(baseline.calls[:_MOST_CALLS]):
        for message in _opening_user_messages(call, is_first=index == 0):
            text = message.replace(task, "")
            if not data:
                yield text
                continue
            for piece in sorted(data, key=lambda piece: (-len(piece), piece)):
                text = text.replace(piece, " ")
            other_words.update(re.findall(r"\b[^\W\d]+\b", _VOLATILE.sub("", text)))
        data.update(_returned_texts(call))
    yield " ".join(sorted(other_words))


def _opening_user_messages(call: Call, is_first: bool) -> list[str]:
    """Returns the text of the user's messages, if the call opens a conversation."""
    if call.request is None:
        return []
    messages = call.request.messages
    if not is_first and any(message.role == "assistant" for message in messages):
        return []
    return [message.text for message in messages if message.role == "user"]


def _returned_texts(call: Call) -> list[str]:
    """Returns what a call gave back, whole and string by string, which a later prompt may quote."""
    returned = call.reply.text if call.reply else call.result
    whole = (returned or "").strip()
    values = [value for _, value in islice(leaves(json_or_text(whole)), _MOST_VALUES) if isinstance(value, str)]
    return [piece for piece in (whole, *values) if len(piece) > 2]


def _digests(texts: Iterable[str], folder: str) -> list[str]:
    """Returns the sorted digests of the texts, leaving out the folder and whatever differs from run to run."""
    digests = set()
    for text in texts:
        if len(folder) > 1:
            text = text.replace(folder, "*")
        stable = _VOLATILE.sub("*", text)
        digests.add(hashlib.sha256(encode(stable)).hexdigest()[:12])
    return sorted(digests)


def _shape_of(result: str) -> set[str]:
    try:
        return set(_fields(json.loads(result), "", _SHAPE_DEPTH))
    except (ValueError, RecursionError):
        return {"text"}


def _fields(value: Any, path: str, depth: int) -> Iterator[str]:
    """Yields the path and the type of each field of a JSON value, such as "items[].total: number"."""
    if isinstance(value, dict) and depth:
        for key, inner in value.items():
            name = "*" if _KEY_IS_DATA.search(key) else key
            yield from _fields(inner, f"{path}.{name}" if path else name, depth - 1)
    elif isinstance(value, list) and depth:
        for inner in value:
            yield from _fields(inner, f"{path}[]", depth - 1)
    else:
        kind = _JSON_TYPES.get(type(value), "null")
        yield f"{path}: {kind}" if path else kind
