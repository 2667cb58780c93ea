"""What one run knows of an MCP server, across all the connections to it."""

import re
from dataclasses import dataclass, field

from tripup.core.calls import Call
from tripup.core.naming import name_words
from tripup.core.neutral import RawResponse
from tripup.protocols.loose_json import Json, as_dict, as_dicts, as_str
from tripup.proxy.mcp.messages import BRIDGE, SERVER_KEY
from tripup.proxy.mcp.tasks import TaskState

_MOST_TASKS = 1000  # a proxy may run for months
_RENAMED = "_v2"
_LAUNCHER = re.compile(
    r"(python|pypy|node|npx|npm|pnpm|yarn|bunx?|deno|tsx|uvx?|pipx|docker|podman|java|env|tripup|(ba)?sh)[\d.]*"
)
_GENERIC_NAMES = {
    "run",
    "exec",
    "dlx",
    "tool",
    "index",
    "main",
    "__main__",
    "server",
    "cli",
    "dist",
    "build",
    "src",
    "bin",
}
_TAKES_A_VALUE = {
    "-e",
    "--env",
    "-v",
    "--volume",
    "--mount",
    "--from",
    "--with",
    "--directory",
    "--project",
    "--python",
}
_KEEPS_STATE = {
    "browser", "playwright", "puppeteer", "selenium", "chrome", "devtools", "webmcp", "shell", "terminal", "repl",
    "tmux", "jupyter", "kernel", "sandbox", "debugger",
}  # fmt: skip


def label_of(command: list[str]) -> str:
    """Returns the word of a command that names the server: the same in any folder, and under any launcher."""
    for earlier, word in zip(["", *command], command, strict=False):
        if earlier == "-c":  # a program, not a name
            break
        if word.startswith("-") or "=" in word or earlier in _TAKES_A_VALUE:
            continue
        *folders, last = word.split("/")
        if not _LAUNCHER.fullmatch(last):
            last, is_program = re.subn(r"(\.([cm]?js|ts|py|sh|jar)|@[\w.^~-]+)$", "", last)
            is_in_a_build = folders[-1:] in (["dist"], ["build"])
            if last not in _GENERIC_NAMES or (folders and not is_in_a_build):
                return last
            if is_in_a_build and folders[-2:-1] not in ([], ["."]):
                return folders[-2]
            if is_program:
                break
    return "server"


@dataclass
class McpServer:
    """One server: its names, its tools, and what faults have done to them."""

    identity: str  # in a recording
    label: str  # from its command or its host
    is_stdio: bool
    given_name: str = ""  # in the user's config
    origin: str = ""
    own_name: str = ""  # in its handshake
    is_listed: bool = False  # its whole list has been seen since it last changed
    is_refused: bool = False  # it speaks the HTTP+SSE transport, and so is sent nothing more
    _away: RawResponse | None = None  # what each request gets while a fault keeps it away
    _back_at: float = 0.0
    _has_refused: bool = False  # a request, since it went away
    _tasks: dict[str, TaskState] = field(default_factory=dict)  # by id
    _streams: bool = False  # over HTTP, it replies with events and not with JSON
    _contained_writes: list[Call] = field(default_factory=list)
    _tools: dict[str, Json] = field(default_factory=dict)
    _changed: dict[str, str] = field(default_factory=dict)  # by a fault: a tool's new name, or "" if it is gone

    @property
    def targets(self) -> tuple[str, ...]:
        """The targets that name it, the most specific first."""
        names = filter(None, [self.given_name, self.own_name, self.label])
        return tuple(dict.fromkeys(f"mcp:{name}" for name in names))

    @property
    def is_page(self) -> bool:
        """Whether it is a web page, behind the WebMCP bridge."""
        return self.own_name == BRIDGE

    @property
    def has_missed_writes(self) -> bool:
        """Whether a contained write may leave it in a state that the agent does not expect."""
        if self.is_stdio and any(call.committed for call in self._contained_writes):
            return True
        first_words = (word for tool in self._tools for word in name_words(tool)[:1])
        return not _KEEPS_STATE.isdisjoint([*name_words(" ".join(self.targets)), *first_words])

    def learn(self, method: str, result: Json) -> None:
        """Takes the server's own name, and its tools, from a result that holds them."""
        about = result.get("serverInfo") or as_dict(result.get("_meta")).get(SERVER_KEY)
        self.own_name = self.own_name or "-".join(as_str(as_dict(about).get("name")).split())
        if method == "tools/list" and "tools" in result:
            self._tools |= {as_str(tool.get("name")): tool for tool in as_dicts(result["tools"])}

    def note_whole_list(self) -> None:
        """Notes that every page of its list of tools has been seen."""
        self.is_listed = True

    def note_list_changed(self) -> None:
        """Notes that what is known of its tools may be incomplete."""
        self.is_listed = False

    def note_contained_write(self, call: Call) -> None:
        """Notes a write that the real server will not get."""
        self._contained_writes.append(call)

    def streams(self, reply: RawResponse) -> bool:
        """Returns whether a reply goes out as events. A made-up one, with no headers, follows the last real one."""
        if reply.headers:
            self._streams = reply.streamed
        return self._streams

    def tool(self, name: str) -> Json:
        """Returns a tool as the server listed it, or an empty object."""
        return self._tools.get(name, {})

    def task(self, task_id: str) -> TaskState:
        """Returns what is known of a task."""
        if task_id not in self._tasks and len(self._tasks) >= _MOST_TASKS:
            del self._tasks[next(iter(self._tasks))]
        return self._tasks.setdefault(task_id, TaskState())

    def apply_fault(self, protocol_fault: str, tool: str) -> bool:
        """Carries out a fault on a call of `tool`. Returns whether it has changed the list of tools."""
        before = dict(self._changed)
        if protocol_fault == "page-navigates":
            self._changed = dict.fromkeys([*self._tools, tool], "")
        elif protocol_fault == "tool-renamed":
            self._changed[tool] = tool + _RENAMED
        elif protocol_fault in ("tool-gone", "tool-withdrawn"):
            self._changed[tool] = ""
        return self._changed != before

    def go_away(self, reply: RawResponse, until: float) -> None:
        """Has requests get this reply until a moment. The next gets it in any case, however slow the machine is."""
        self._away = reply
        self._back_at = until
        self._has_refused = False

    def refusal_at(self, moment: float) -> RawResponse | None:
        """Returns the reply to a request if the server is away, and else None."""
        if self._has_refused and moment >= self._back_at:
            return None
        self._has_refused = True
        return self._away

    def start_again(self) -> None:
        """Undoes the faults on a page's tools, as a new browser would. A server that was upgraded stays so."""
        if self.is_page:
            self._changed = {}

    def real_name(self, requested: str) -> str | None:
        """Returns the server's own name for a tool, or None if a fault has taken the name away."""
        for old, new in self._changed.items():
            if new and new == requested:
                return old
        if requested in self._changed:
            return None
        return requested

    def as_changed(self, listing: Json) -> Json:
        """Returns a list of tools as the faults have left it: the same object if they changed none."""
        if not self._changed or "tools" not in listing:
            return listing
        tools = []
        for tool in as_dicts(listing["tools"]):
            name = self._changed.get(as_str(tool.get("name")), tool.get("name"))
            if name:
                tools.append(tool | {"name": name})
        return listing | {"tools": tools}


class Servers:
    """The MCP servers of one run."""

    def __init__(self) -> None:
        self._known: dict[tuple[str, ...], McpServer] = {}

    def started_by(self, command: list[str], name: str) -> McpServer:
        """Returns the stdio server that a command starts, as it is when freshly started.

        Its arguments stay out of its identity, since they hold folders, ports and keys.
        """
        key = (name, *command)
        if key not in self._known:
            label = label_of(command)
            alike = sum((server.given_name, server.label) == (name, label) for server in self._known.values())
            identity = name or label
            if alike:
                identity += f" #{alike + 1}"
            self._known[key] = McpServer(identity, label, is_stdio=True, given_name=name)
        self._known[key].start_again()
        return self._known[key]

    def at(self, origin: str, path: str, name: str) -> McpServer:
        """Returns the HTTP server at an address."""
        authority = origin.partition("://")[2]
        host = authority.rpartition(":")[0] or authority
        server = McpServer(origin + path, host, is_stdio=False, given_name=name, origin=origin)
        return self._known.setdefault((origin + path,), server)
