"""Reads the tools that were declared to a model."""

from typing import Any

from tripup.core.neutral import ToolSpec
from tripup.protocols.loose_json import as_dict
from tripup.protocols.parts import tool_spec
from tripup.review.traces.values import decoded, first, nested, numbered

_GROUP_KEYS = ("functionDeclarations", "function_declarations")
_HOLDER_KEYS = ("function", "toolSpec", "json_schema")
_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema", "parameters_json_schema", "parametersJsonSchema")


def declared_tools(declarations: Any) -> list[ToolSpec]:
    """Returns the function tools in a list of declarations, in any provider's or convention's form."""
    tools = []
    for item in numbered(declarations):
        fields = nested(as_dict(decoded(item)))
        fields = as_dict(fields.get("tool")) or fields
        tools += declared_tools(first(fields, *_GROUP_KEYS))
        for key in reversed(_HOLDER_KEYS):
            fields = as_dict(decoded(fields.get(key))) or fields
        schema = as_dict(decoded(first(fields, *_SCHEMA_KEYS)))
        tools.append(tool_spec(fields, schema.get("json", schema)))
    return [tool for tool in tools if tool.name]
