"""The tool calls of a recording, in one form for HTTP and MCP."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from tripup.core.neutral import RawResponse
from tripup.core.values import json_or_text
from tripup.errors import TripupError
from tripup.protocols.loose_json import as_dict
from tripup.proxy.bodies import as_text
from tripup.proxy.mcp import results
from tripup.proxy.mcp.messages import response_in
from tripup.store.recording.store import Recording


@dataclass(frozen=True)
class SampleRequest:
    """A recorded request to a tool."""

    scope: str  # the target with its ids left open
    target: str
    arguments: Any
    write: bool

    @property
    def is_http(self) -> bool:
        return self.target.startswith("http:")

    @property
    def method_and_path(self) -> tuple[str, str]:
        method, _, path = self.target.removeprefix("http:").partition(" ")
        return method, path


@dataclass(frozen=True)
class SampleReply:
    """A tool's reply, from the real service or from a fake."""

    status: int  # a tool's error is 400
    text: str
    seconds: float | None = None
    has_next_link: bool = False
    is_exact: bool = True  # False: it answered another request of the same kind

    @classmethod
    def of(cls, reply: RawResponse, seconds: float | None) -> "SampleReply":
        """Reads an HTTP reply."""
        return cls(reply.status, as_text(reply.body), seconds, 'rel="next"' in (reply.header("link") or ""))

    @property
    def ok(self) -> bool:
        return self.status < 400

    @cached_property
    def data(self) -> Any:
        return json_or_text(self.text)


Sample = tuple[SampleRequest, SampleReply]


def _of_a_tool(reply: RawResponse, seconds: float | None) -> SampleReply:
    """Reads an MCP tool's reply."""
    response = response_in(reply)
    if "result" not in response:
        return SampleReply(max(reply.status, 400), as_text(reply.body), seconds)
    result = as_dict(response["result"])
    return SampleReply(400 if result.get("isError") else 200, results.text_of(result), seconds)


def samples_in(path: Path) -> list[Sample]:
    """Returns the tool calls of a recording, or of every recording in a folder."""
    if path.is_dir():
        return [sample for file in sorted(path.glob("*.jsonl")) for sample in samples_in(file)]
    if not path.is_file():
        raise TripupError(f"there is no recording at {path}. `tripup run` makes them, in tripup-recordings/.")
    recording = Recording(path, "", Path.cwd())
    recording.load()
    samples = []
    for entry in recording.entries:
        stored = entry.stored
        lines = recording.lines(entry)
        if stored.scope.startswith(("http:", "tool:")) and stored.status and len(lines) > 2:
            request = SampleRequest(stored.scope, stored.target or lines[0], json_or_text(lines[2]), stored.write)
            is_mcp = not request.is_http and bool(response_in(entry.wire))
            read = _of_a_tool if is_mcp else SampleReply.of
            samples.append((request, read(entry.wire, stored.seconds)))
    return samples
