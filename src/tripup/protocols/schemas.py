"""The JSON Schemas that each provider can enforce."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

from tripup.protocols.loose import Json, as_dict, as_dicts, as_list, dumps

_NAMED_CHILDREN = ("properties", "$defs", "definitions")
_LISTED_CHILDREN = ("anyOf", "allOf", "oneOf", "prefixItems")
_UNIONS = ("anyOf", "oneOf", "allOf")
_ANTHROPIC_REFUSES = (
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
    "uniqueItems",
)


def _nodes(schema: Any) -> Iterator[Json]:
    if not isinstance(schema, dict):
        return
    yield schema
    named = [child for name in _NAMED_CHILDREN for child in as_dict(schema.get(name)).values()]
    listed = [child for name in _LISTED_CHILDREN for child in as_list(schema.get(name))]
    for child in (*named, *listed, schema.get("items")):
        yield from _nodes(child)


def _is_object(node: Json) -> bool:
    return node.get("type") == "object" or "properties" in node


def _described(node: Json, names: tuple[str, ...]) -> list[str]:
    """Move these keywords into the description, where the model still reads them. Returns those that were there."""
    if moved := {name: node.pop(name) for name in names if name in node}:
        node["description"] = f"{node.get('description', '')} {dumps(moved)}".strip()
    return list(moved)


def for_tool(schema: Json) -> tuple[Json, list[str]]:
    """A tool's schema as OpenAI and Anthropic take it, one plain object, and the keywords so given up."""
    result = deepcopy(schema)
    properties = as_dict(result.get("properties"))
    for branch in (branch for name in _UNIONS for branch in as_dicts(result.get(name))):
        properties = as_dict(branch.get("properties")) | properties
    given_up = _described(result, (*_UNIONS, "enum", "not"))
    result |= {"type": "object", "properties": properties}
    for node in _nodes(result):
        if "array" in (as_list(node.get("type")) or [node.get("type")]):
            node.setdefault("items", {})  # OpenAI refuses an array without them
    return result, given_up


def openai_enforces(schema: Json) -> bool:
    """Strict mode takes only closed objects in which every field is required."""
    if any("oneOf" in node or "allOf" in node for node in _nodes(schema)):
        return False
    return _is_object(schema) and all(
        node.get("additionalProperties") is False
        and all(name in as_list(node.get("required")) for name in as_dict(node.get("properties")))
        for node in _nodes(schema)
        if _is_object(node)
    )


def for_anthropic(schema: Json) -> tuple[Json, list[str]]:
    """The schema with its objects closed and its bounds moved into descriptions, and the keywords so given up."""
    result = deepcopy(schema)
    given_up: set[str] = set()
    for node in _nodes(result):
        if _is_object(node):
            if node.get("additionalProperties"):
                given_up.add("additionalProperties")
            node["additionalProperties"] = False
        given_up.update(_described(node, _ANTHROPIC_REFUSES))
        if "oneOf" in node:
            node["anyOf"] = node.pop("oneOf")
            given_up.add("oneOf")
    return result, sorted(given_up)
