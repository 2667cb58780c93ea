"""The neutral names in `ModelRequest.options`. Any other key is a provider's own field, as it came."""

from collections.abc import Collection, Mapping

from tripup.protocols.loose_json import Json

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
_RESERVED = frozenset({ARRAY_STREAM, TOOL_USE, STRICT_TOOLS, OTHER_TOOLS, OUTPUT})
NEUTRAL = _RESERVED | {*SAMPLING, MAX_TOKENS, STOP, PARALLEL}
TOOL_MODES = ("auto", "none", "required")


def read_options(fields: Json, names: Mapping[str, str], skip: Collection[str] = ()) -> Json:
    """Returns a request's fields as options. `names` maps a provider's name for a field to the neutral one."""
    options = {}
    for name, value in fields.items():
        if value is None or name in skip:
            continue
        if name in _RESERVED:
            options[f"_{name}"] = value
        else:
            options[names.get(name, name)] = value
    return options


def shared_fields(options: Json, names: Mapping[str, str]) -> Json:
    """Returns the neutral options that are in `names`, under the provider's names for them."""
    return {name: options[neutral] for name, neutral in names.items() if neutral in options}


def own_fields(options: Json) -> Json:
    """Returns the options that are a provider's own fields, under the names that they came with."""
    fields = {}
    for name, value in options.items():
        if name.startswith("_") and name[1:] in _RESERVED:
            fields[name[1:]] = value
        elif name not in NEUTRAL:
            fields[name] = value
    return fields


def same_names(*names: str) -> dict[str, str]:
    """Returns the mapping for fields that a provider calls by their neutral names."""
    return {name: name for name in names}
