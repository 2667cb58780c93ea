"""What lies beneath a build, taken from a baseline: when outcomes change, this says what changed with them."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from msgspec import Struct

from tripup.core.calls import History
from tripup.core.targets import general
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
_TEMPLATES_WITHIN, _MOST_VALUES = 60, 200  # calls, and the values of each


class Fingerprint(Struct, kw_only=True):
    """Of one scenario. Prompts and content are digests, so that a report gives neither away."""

    agent: str = ""
    task: str = ""
    models: list[str] = []  # as the provider named them in its replies
    requested: list[str] = []  # as the agent named them, each with its sampling settings
    prompts: list[str] = []
    tool_schemas: dict[str, str] = {}  # by tool
    reply_shapes: dict[str, list[str]] = {}  # by target: "total: number"
    content: dict[str, list[str]] = {}  # by target: what each read returned


def fingerprint(agent: str, task: str, baseline: History, folder: str = "") -> Fingerprint:
    """`folder` is the working folder, which is left out as dates are."""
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
    shapes: dict[str, set[str]] = defaultdict(set)
    content: dict[str, set[str]] = defaultdict(set)
    writes = {call.step for call in baseline.calls if call.write}
    for call in baseline.calls:
        if call.is_tool and call.result is not None and not call.failed:
            shapes[general(call.target)].update(_shape_of(call.result))
            if writes.isdisjoint((call.step, *call.carried_by)):
                content[general(call.target)].add(call.result)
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
    )


def _templates(task: str, baseline: History) -> Iterator[str]:
    """The instructions that stand in the user's turn, around the task or around what earlier calls gave.

    Such data comes in any amount and layout, so where there may be some, only the set of the other words counts.
    """
    data: set[str] = set()
    others: set[str] = set()
    for place, call in enumerate(baseline.calls[:_TEMPLATES_WITHIN]):
        messages = call.request.messages if call.request else ()
        opens = not place or all(message.role != "assistant" for message in messages)
        for text in (message.text.replace(task, "") for message in messages if opens and message.role == "user"):
            if not data:
                yield text
                continue
            for piece in sorted(data, key=lambda piece: (-len(piece), piece)):
                text = text.replace(piece, " ")
            others.update(re.findall(r"\b[^\W\d]+\b", _VOLATILE.sub("", text)))
        given = (call.reply.text if call.reply else call.result or "").strip()
        values = (value for _, value in islice(leaves(json_or_text(given)), _MOST_VALUES) if isinstance(value, str))
        data.update(piece for piece in (given, *values) if len(piece) > 2)
    yield " ".join(sorted(others))


def _digests(texts: Iterable[str], folder: str) -> list[str]:
    steady = (_VOLATILE.sub("*", text.replace(folder, "*") if len(folder) > 1 else text) for text in texts)
    return sorted({hashlib.sha256(encode(text)).hexdigest()[:12] for text in steady})


def _shape_of(result: str) -> set[str]:
    try:
        return set(_fields(json.loads(result), "", _SHAPE_DEPTH))
    except (ValueError, RecursionError):
        return {"text"}


def _fields(value: Any, path: str, depth: int) -> Iterator[str]:
    if isinstance(value, dict) and depth:
        for key, inner in value.items():
            name = "*" if _KEY_IS_DATA.search(key) else key
            yield from _fields(inner, f"{path}.{name}" if path else name, depth - 1)
    elif isinstance(value, list) and depth:
        for inner in value:
            yield from _fields(inner, f"{path}[]", depth - 1)
    else:
        names = {str: "string", bool: "boolean", int: "number", float: "number", dict: "object", list: "array"}
        kind = names.get(type(value), "null")
        yield f"{path}: {kind}" if path else kind
