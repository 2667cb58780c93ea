"""What one run knows of an MCP server, across all the connections to it."""

import re
from dataclasses import dataclass, field

from tripup.core.calls import Call
from tripup.core.naming import name_words
from tripup.protocols.loose_json import Json, as_dict, as_dicts, as_str
from tripup.proxy.mcp.messages import BRIDGE, SERVER_KEY

_RENAMED = "_v2"
_LAUNCHER = re.compile(
    r"(python|pypy|node|npx|npm|pnpm|yarn|bunx?|deno|tsx|uvx?|pipx|docker|podman|java|env|tripup|(ba)?sh)[\d.]*"
)
_SAYS_NOTHING = {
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
    """The word of a command that names the server: the same in another folder, and under another launcher."""
    for earlier, word in zip(["", *command], command, strict=False):
        if earlier == "-c":  # a program, not a name
            break
        if word.startswith("-") or "=" in word or earlier in _TAKES_A_VALUE:
            continue
        *folders, last = word.split("/")
        if not _LAUNCHER.fullmatch(last):
            last, is_program = re.subn(r"(\.([cm]?js|ts|py|sh|jar)|@[\w.^~-]+)$", "", last)
            is_in_a_build = folders[-1:] in (["dist"], ["build"])
            if last not in _SAYS_NOTHING or (folders and not is_in_a_build):
                return last
            if is_in_a_build and folders[-2:-1] not in ([], ["."]):
                return folders[-2]
            if is_program:
                break
    return "server"


@dataclass
class McpServer:
    identity: str  # in a recording
    label: str
    is_stdio: bool
    given_name: str = ""
    origin: str = ""
    own_name: str = ""
    streams: bool = False  # over HTTP, it replies with events and not with JSON
    is_listed: bool = False  # its whole list has been seen since it last changed
    writes: list[Call] = field(default_factory=list)
    _tools: dict[str, Json] = field(default_factory=dict)
    _changed: dict[str, str] = field(default_factory=dict)  # by a fault: a tool's new name, or "" if it is gone

    @property
    def targets(self) -> tuple[str, ...]:
        names = filter(None, [self.given_name, self.own_name, self.label])
        return tuple(dict.fromkeys(f"mcp:{name}" for name in names))

    @property
    def is_page(self) -> bool:
        return self.own_name == BRIDGE

    @property
    def has_missed_writes(self) -> bool:
        """Whether a contained write may leave it in a state that the agent does not expect."""
        if self.is_stdio and any(call.committed for call in self.writes):
            return True
        first_words = (word for tool in self._tools for word in name_words(tool)[:1])
        return not _KEEPS_STATE.isdisjoint([*name_words(" ".join(self.targets)), *first_words])

    def learn(self, method: str, result: Json) -> None:
        about = result.get("serverInfo") or as_dict(result.get("_meta")).get(SERVER_KEY)
        self.own_name = self.own_name or "-".join(as_str(as_dict(about).get("name")).split())
        if method == "tools/list" and "tools" in result:
            self._tools |= {as_str(tool.get("name")): tool for tool in as_dicts(result["tools"])}

    def tool(self, name: str) -> Json:
        return self._tools.get(name, {})

    def suffer(self, upset: str, tool: str) -> bool:
        """Whether a fault has changed its list of tools."""
        before = dict(self._changed)
        if upset == "page-navigates":
            self._changed = dict.fromkeys([*self._tools, tool], "")
        elif upset in ("tool-gone", "tool-withdrawn", "tool-renamed"):
            self._changed[tool] = tool + _RENAMED if upset == "tool-renamed" else ""
        return self._changed != before

    def start_again(self) -> None:
        """A page opens afresh in a new browser. A server that was upgraded stays so."""
        if self.is_page:
            self._changed = {}

    def real_name(self, asked: str) -> str | None:
        """None if a fault has taken the name away."""
        renamed = (old for old, new in self._changed.items() if new and new == asked)
        return next(renamed, None if asked in self._changed else asked)

    def as_changed(self, listing: Json) -> Json:
        if not self._changed or "tools" not in listing:
            return listing
        named = (
            (tool, self._changed.get(as_str(tool.get("name")), tool.get("name"))) for tool in as_dicts(listing["tools"])
        )
        return listing | {"tools": [tool | {"name": name} for tool, name in named if name]}


class Servers:
    def __init__(self) -> None:
        self._known: dict[tuple[str, ...], McpServer] = {}

    def started_by(self, command: list[str], name: str) -> McpServer:
        """Its arguments stay out of its identity, since they hold folders, ports and keys."""
        if (key := (name, *command)) not in self._known:
            label = label_of(command)
            alike = sum((server.given_name, server.label) == (name, label) for server in self._known.values())
            self._known[key] = McpServer((name or label) + (f" #{alike + 1}" if alike else ""), label, True, name)
        self._known[key].start_again()
        return self._known[key]

    def at(self, origin: str, path: str, name: str) -> McpServer:
        host = origin.partition("://")[2].rpartition(":")[0] or origin.partition("://")[2]
        return self._known.setdefault((origin + path,), McpServer(origin + path, host, False, name, origin))
