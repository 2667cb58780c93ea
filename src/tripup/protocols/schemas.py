"""Adapts JSON Schemas to what each provider accepts and can enforce."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

from tripup.protocols.loose_json import Json, as_dict, as_dicts, as_list, dumps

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


def _subschemas(schema: Any) -> Iterator[Json]:
    """Yields a schema and every schema inside it."""
    if not isinstance(schema, dict):
        return
    yield schema
    named = [child for name in _NAMED_CHILDREN for child in as_dict(schema.get(name)).values()]
    listed = [child for name in _LISTED_CHILDREN for child in as_list(schema.get(name))]
    for child in (*named, *listed, schema.get("items")):
        yield from _subschemas(child)


def _is_object(node: Json) -> bool:
    return node.get("type") == "object" or "properties" in node


def _move_to_description(node: Json, names: tuple[str, ...]) -> list[str]:
    """Moves these keywords into the description, where the model still reads them. Returns those that were there."""
    moved = {name: node.pop(name) for name in names if name in node}
    if moved:
        node["description"] = f"{node.get('description', '')} {dumps(moved)}".strip()
    return list(moved)


def for_tool(schema: Json) -> tuple[Json, list[str]]:
    """Returns a tool's schema as one plain object, as OpenAI and Anthropic take it, and the keywords given up."""
    result = deepcopy(schema)
    properties = as_dict(result.get("properties"))
    for name in _UNIONS:
        for branch in as_dicts(result.get(name)):
            properties = as_dict(branch.get("properties")) | properties
    given_up = _move_to_description(result, (*_UNIONS, "enum", "not"))
    result |= {"type": "object", "properties": properties}
    for node in _subschemas(result):
        if "array" in (as_list(node.get("type")) or [node.get("type")]):
            node.setdefault("items", {})  # OpenAI refuses an array without them
    return result, given_up


def _is_strict_object(node: Json) -> bool:
    required = as_list(node.get("required"))
    is_closed = node.get("additionalProperties") is False
    return is_closed and all(name in required for name in as_dict(node.get("properties")))


def openai_enforces(schema: Json) -> bool:
    """Returns whether OpenAI's strict mode takes the schema: only closed objects, in which every field is required."""
    if any("oneOf" in node or "allOf" in node for node in _subschemas(schema)):
        return False
    objects = filter(_is_object, _subschemas(schema))
    return _is_object(schema) and all(map(_is_strict_object, objects))


def anthropic_enforces(schema: Json) -> bool:
    """Returns whether Anthropic's strict mode takes the schema as it is."""
    adapted, given_up = for_anthropic(schema)
    return adapted == schema and not given_up


def for_anthropic(schema: Json) -> tuple[Json, list[str]]:
    """Returns the schema with its objects closed and its bounds moved into descriptions, and the keywords given up."""
    result = deepcopy(schema)
    given_up: set[str] = set()
    for node in _subschemas(result):
        if _is_object(node):
            if node.get("additionalProperties"):
                given_up.add("additionalProperties")
            node["additionalProperties"] = False
        given_up.update(_move_to_description(node, _ANTHROPIC_REFUSES))
        if "oneOf" in node:
            node["anyOf"] = node.pop("oneOf")
            given_up.add("oneOf")
    return result, sorted(given_up)
