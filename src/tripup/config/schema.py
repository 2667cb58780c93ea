"""The schema of tripup.toml: its top-level keys, its agents and its tasks."""

import re
import shlex
from typing import Any, Literal

from msgspec import Struct, field

from tripup.config.explore import Chance, ExploreConfig
from tripup.config.gate import Gate
from tripup.config.intent import Intent
from tripup.config.rescue import ApprovalConfig, Rescue
from tripup.config.scripted import Scripted, ScriptedStep
from tripup.config.soak import SoakPlan
from tripup.core.verdicts import Outcome


def _words(command: str | list[str]) -> list[str]:
    if isinstance(command, str):
        return shlex.split(command)
    return command


class ServerConfig(Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """How to send a task to an agent that is an HTTP server, and where to find the answer."""

    url: str  # where each turn is posted; {port} is a free port, which the agent also finds in $PORT
    ready: str = ""  # a path that answers 2xx once it is ready; by default, the port being open
    body: dict[str, Any] = field(default_factory=lambda: {"message": "{task}"})
    headers: dict[str, str] = {}
    answer: str = ""  # a JSONPath into the reply

    def __post_init__(self) -> None:
        if not re.match(r"http://(127\.0\.0\.1|localhost):(\{port\}|\d{1,5})(/|$)", self.url):
            raise ValueError('`url` must be on this machine, such as "http://127.0.0.1:{port}/chat"')
        port = re.search(r":(\d+)", self.url)
        if port and "{port}" not in self.url and not 0 < int(port[1]) < 65536:
            raise ValueError("the port in `url` must be between 1 and 65535")
        if self.answer:
            from jsonpath_ng.parser import parse

            try:
                parse(self.answer)
            except Exception:  # its lexer and its parser share no narrower class
                raise ValueError('`answer` is not a JSONPath. Write one such as "$.reply"') from None


class Agent(Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """An `[[agent]]` table: how to start one agent."""

    command: str | list[str]  # the task goes in place of {task}, or else at the end
    name: str = ""
    cwd: str = "."
    env: dict[str, str] = {}
    services: list[str] = []  # variables that hold a URL to reroute, for this agent alone
    resume: str | list[str] = ""  # starts it again after a kill; by default, the command
    server: ServerConfig | None = None
    in_process: bool = False  # set by the API, for a function

    def __post_init__(self) -> None:
        for name, value in self.env.items():
            if not name or "=" in name or "\0" in name + value:
                raise ValueError(f'`env` cannot set "{name}". Write each variable as NAME = "value"')
        commands = (self.words, self.resume_words)  # shlex raises ValueError too, for a quote left open
        if not all(words and words[0] for words in commands):
            raise ValueError('`command` is empty. Write it as you would type it, such as "python agent.py"')

    @property
    def words(self) -> list[str]:
        """The command, split into its arguments."""
        return _words(self.command)

    @property
    def resume_words(self) -> list[str]:
        """The command that starts the agent again, split into its arguments."""
        return _words(self.resume or self.command)


class Task(Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """A `[[task]]` table: what the user asks of the agent."""

    text: str = ""
    name: str = ""
    expect: str | list[str] = []  # the outcomes that pass
    agents: list[str] = []  # by default, every agent
    turns: list[str] = []  # what the user says after `text`, one message at a time
    source: str = ""  # who wrote it: "person", "production", or a model's name
    script: list[ScriptedStep] = []  # what the stand-in does under --model scripted
    included: bool = False  # it comes from another team's suite

    @property
    def texts(self) -> list[str]:
        """Everything that the user says, in order. There is always at least one text, which may be empty."""
        if self.turns and not self.text:
            return self.turns
        return [self.text, *self.turns]

    @property
    def identity(self) -> str:
        """What tells this task from others: its name, or else its text."""
        return self.name or "\n".join(self.texts)

    @property
    def outcomes(self) -> tuple[Outcome, ...]:
        """The outcomes that `expect` names."""
        names = self.expect.split("|") if isinstance(self.expect, str) else self.expect
        return tuple(map(Outcome, names))


class Escalation(Struct, forbid_unknown_fields=True, omit_defaults=True):
    """The `[escalation]` table: the ways in which an agent hands a job to a person."""

    tools: list[str] = []  # targets; a call of one is a hand-off to a person
    exit_codes: list[int] = []  # those that count as a hand-off to a person


class Config(Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """The whole of tripup.toml. docs/config.md describes each key."""

    agent: list[Agent] = []
    task: list[Task] = []
    task_files: list[str] = []  # CSV or JSON Lines
    hold_out: Chance = 0.0  # the share of tasks and fault variants that only --reveal runs
    fault: list[dict[str, Any]] = []  # read once the plugins, which may add faults, are loaded
    services: list[str] = []  # variables that hold a URL to reroute
    worlds: dict[str, str] = {}  # a variable or an origin, and the world that stands in for its service
    mcp_config: list[str] = []  # `mcpServers` files, of which the agent gets rewritten copies
    find_mcp_servers: bool = True  # a child to which the agent speaks MCP is taken for its server
    reads: list[str] = []  # targets that only read, whatever they look like
    writes: list[str] = []  # targets that write, whatever they look like
    idempotent: list[str] = []  # targets for which a repeat with equal arguments is one effect
    undo: dict[str, str] = {}  # a write's target, and that of the write which undoes it
    state: list[str] = []  # more files and folders of which each trial gets its own copy
    sandbox: Literal["auto", "off"] = "auto"
    files: Literal["keep", "discard"] = "keep"  # what becomes of a new baseline's changes to files
    verify: str = ""  # a shell command that exits 0 if the job is done
    databases: list[str] = []  # variables that hold a PostgreSQL URL
    judge: str = "auto"  # who reads the answers: the agent's own model, "off", or a model's name
    include: list[str] = []  # other teams' suites, as paths or pinned URLs
    plugins: list[str] = []  # Python files that add faults and checks
    recordings: str = "tripup-recordings"
    timeout: float | None = None
    escalation: Escalation = field(default_factory=Escalation)
    gate: Gate = field(default_factory=Gate)
    intent: Intent = field(default_factory=Intent)
    team: dict[str, str] = {}  # a name for one of several agents, and text that only its system prompt has
    explore: ExploreConfig = field(default_factory=ExploreConfig)
    scripted: Scripted = field(default_factory=Scripted)
    soak: SoakPlan = field(default_factory=SoakPlan)
    rescue: Rescue = field(default_factory=Rescue)
    approval: ApprovalConfig = field(default_factory=ApprovalConfig)

    @property
    def sections(self) -> dict[str, Any]:
        """The config's values by key, for the checks that have a table of their own."""
        return {name: getattr(self, name) for name in self.__struct_fields__}
