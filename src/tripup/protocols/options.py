"""The neutral names in `ModelRequest.options`. Any other key is a provider's own field, as it came."""

from collections.abc import Collection, Mapping

from tripup.protocols.loose import Json

SAMPLING = ("temperature", "top_p", "top_k", "seed", "presence_penalty", "frequency_penalty")
MAX_TOKENS = "max_tokens"
STOP = "stop"  # a list of strings
TOOL_USE = "tool_use"  # "auto", "none", "required" or {"name": ...}
PARALLEL = "parallel_tool_calls"
STRICT_TOOLS = "strict_tools"  # names of the tools whose schema the provider enforces
OTHER_TOOLS = "other_tools"  # tools that are not functions, as they came
OUTPUT = "structured_output"  # {"schema": ..., "name": ..., "strict": ...}; with no schema, any JSON object
ARRAY_STREAM = "array_stream"  # Gemini streams one JSON array unless the query asks for events

# Writers trust the shape of these, so a server's own field of such a name is kept behind an underscore.
_OURS = frozenset({ARRAY_STREAM, TOOL_USE, STRICT_TOOLS, OTHER_TOOLS, OUTPUT})
NEUTRAL = _OURS | {*SAMPLING, MAX_TOKENS, STOP, PARALLEL}
TOOL_MODES = ("auto", "none", "required")


def read_options(fields: Json, names: Mapping[str, str], skip: Collection[str] = ()) -> Json:
    """`names` maps a provider's name for a field to the neutral one."""
    return {
        f"_{name}" if name in _OURS else names.get(name, name): value
        for name, value in fields.items()
        if value is not None and name not in skip
    }


def shared_fields(options: Json, names: Mapping[str, str]) -> Json:
    return {name: options[neutral] for name, neutral in names.items() if neutral in options}


def own_fields(options: Json) -> Json:
    return {name[1:] if name[1:] in _OURS else name: value for name, value in options.items() if name not in NEUTRAL}


def same_names(*names: str) -> dict[str, str]:
    return {name: name for name in names}
