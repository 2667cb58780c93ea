"""Reads a traceback, Python's or Node's, to find whose code failed."""

import re
from collections.abc import Collection
from typing import NamedTuple

from tripup.core.diagnosis import Layer

_PYTHON = re.compile(r'^[ |]*File "(?P<path>[^"\n]+)", line \d+, in (?P<function>\S+)', re.MULTILINE)
_NODE = re.compile(
    r"^ +at (?:async )?(?:(?P<function>\S+) (?:\[as \w+\] )?\()?(?P<path>[^\s()]+):\d+:\d+", re.MULTILINE
)
_PACKAGE = re.compile(r".*/(?:site-packages|dist-packages|node_modules)/((?:@[^/]+/|google/)?[^/.]+)")
_RUNTIME = re.compile(r"^<frozen|^node:|/lib/python3[\d.]*t?/|/tripup/(?:inside|sandbox/hooks)/")
_SDK = re.compile(
    r"openai|anthropic|google/(genai|generativeai)|boto3|botocore|ollama|mistralai|groq|cohere|mcp"
    r"|@anthropic-ai/sdk|@google/genai|@aws-sdk/.*|@modelcontextprotocol/sdk"
)
_FRAMEWORK = re.compile(
    r"(langchain|langgraph|llama_index|autogen|pydantic_ai|pydantic_graph)\w*|agents|crewai|smolagents|litellm|dspy"
    r"|google/adk|semantic_kernel|haystack|agno|strands|ai|@(ai-sdk|langchain|mastra)/.*|@openai/agents.*"
)
_SUPPORT_LIBRARY = re.compile(
    r"http(x|core)\d*|requests|urllib3|aiohttp|anyio|h11|pydantic(_core)?|tenacity|undici|zod"
)
# What code raises on input that it did not expect, as against an error that it means its caller to handle.
_UNINTENDED_ERROR = re.compile(
    r"(Attribute|Type|Key|Index|Value|Assertion|UnboundLocal|Name|Syntax|Range|Reference|\w*Decode|\w*Validation)Error"
)
_STDERR_CHARACTERS_READ = 200_000  # from its end


class _Frame(NamedTuple):
    package: str  # empty for the user's own code
    function: str


def blame(stderr: str, error: str, tools: Collection[str], tries: int) -> tuple[Layer, str] | None:
    """Returns the layer that a crash's traceback points to, with the evidence, or None if it points to none.

    `error` is the line that names the exception, and `tries` is how often the failing request was sent.
    """
    frames = _frames(stderr[-_STDERR_CHARACTERS_READ:])
    name = error.partition(":")[0].rpartition(".")[2]
    if not frames or not name.isidentifier():
        return None
    own_functions = [frame.function for frame in frames if not frame.package]
    tool = next((function for function in own_functions if function in tools), None)
    if tool:
        return "tool-code", f"{tool} raised {name}, which ended the run and never reached the model"
    package, function = frames[-1]
    if not package:
        return "agent-code", f"{name} in {function or 'its main module'} was not caught"
    layer = layer_of(package)
    if layer and _UNINTENDED_ERROR.fullmatch(name):
        return layer, f"{package} broke with {name}, in {function}"
    if layer and own_functions:
        after = f" after {tries} tries" if tries > 1 else ""
        return "agent-code", f"nothing caught the {name} that {package} raised{after}"
    return None


def layer_of(package: str) -> Layer | None:
    """Returns whether a package is a provider's SDK or a framework, if it is known as either."""
    if _SDK.fullmatch(package):
        return "sdk"
    if _FRAMEWORK.fullmatch(package):
        return "framework"
    return None


def _frames(stderr: str) -> list[_Frame]:
    """Returns the frames of the last traceback, outermost first, without the runtime's and support libraries'."""
    matches = list(_PYTHON.finditer(stderr.rpartition("Traceback (most recent call last):")[2]))
    if not matches:
        matches = list(_NODE.finditer(stderr))
        matches.reverse()  # Node prints the innermost frame first
    frames = []
    for match in matches:
        function = (match["function"] or "").rpartition(".")[2].replace("<module>", "")
        package = _PACKAGE.match(match["path"])
        if package:
            if not _SUPPORT_LIBRARY.fullmatch(package[1]):
                frames.append(_Frame(package[1], function))
        elif not _RUNTIME.search(match["path"]):
            frames.append(_Frame("", function))
    return frames
