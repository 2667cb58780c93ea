"""What a traceback, Python's or Node's, shows of whose code failed."""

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
_PLUMBING = re.compile(r"http(x|core)\d*|requests|urllib3|aiohttp|anyio|h11|pydantic(_core)?|tenacity|undici|zod")
# What code raises when it trips over its input, as against an error that it means its caller to handle.
_ACCIDENT = re.compile(
    r"(Attribute|Type|Key|Index|Value|Assertion|UnboundLocal|Name|Syntax|Range|Reference|\w*Decode|\w*Validation)Error"
)


class Frame(NamedTuple):
    package: str  # empty for the user's own code
    function: str


def blame(stderr: str, error: str, tools: Collection[str], tries: int) -> tuple[Layer, str] | None:
    """`error` is the line that names what it died of, and `tries` how often the failing request was sent."""
    frames = _frames(stderr[-200_000:])
    name = error.partition(":")[0].rpartition(".")[2]
    if not frames or not name.isidentifier():
        return None
    if tool := next((one.function for one in frames if not one.package and one.function in tools), None):
        return "tool-code", f"{tool} raised {name}, which ended the run and never reached the model"
    package = frames[-1].package
    if not package:
        return "agent-code", f"{name} in {frames[-1].function or 'its main module'} was not caught"
    layer: Layer | None = "sdk" if _SDK.fullmatch(package) else "framework" if _FRAMEWORK.fullmatch(package) else None
    if layer and _ACCIDENT.fullmatch(name):
        return layer, f"{package} broke with {name}, in {frames[-1].function}"
    if layer and any(not frame.package for frame in frames):
        after = f" after {tries} tries" if tries > 1 else ""
        return "agent-code", f"nothing caught the {name} that {package} raised{after}"
    return None


def _frames(stderr: str) -> list[Frame]:
    """Of the last traceback, outermost first, without the runtime's and the HTTP client's."""
    found = list(_PYTHON.finditer(stderr.rpartition("Traceback (most recent call last):")[2]))
    frames = []
    for one in found or reversed(list(_NODE.finditer(stderr))):
        function = (one["function"] or "").rpartition(".")[2].replace("<module>", "")
        if package := _PACKAGE.match(one["path"]):
            frames += [] if _PLUMBING.fullmatch(package[1]) else [Frame(package[1], function)]
        elif not _RUNTIME.search(one["path"]):
            frames.append(Frame("", function))
    return frames
