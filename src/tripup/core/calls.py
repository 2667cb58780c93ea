"""One run of an agent, as tripup saw it."""

from enum import StrEnum
from typing import Any

from msgspec import Struct

from tripup.core.changes import Change, Verification
from tripup.core.end_state import EndState
from tripup.core.exploration import Wording
from tripup.core.locations import Stack
from tripup.core.neutral import ModelReply, ModelRequest, Problem, ToolSpec
from tripup.core.reading import Reading

# The protocols that tripup contains:
HTTP = "HTTP"
MAIL = "SMTP"
MAIL_WITH_STARTTLS = "SMTP with STARTTLS"
# What has become of a file by the end of a run:
KEPT = "kept"
REMOVED = "removed"
REPLACED = "replaced"  # by a new and empty one


class Seam(StrEnum):
    """The kind of a call, by where tripup intercepts or sees it."""

    MODEL = "model"
    HTTP = "http"
    MCP = "mcp"
    LISTING = "listing"  # an MCP server's list of tools
    HANDSHAKE = "handshake"  # the start of a session with an MCP server
    REFRESH = "refresh"  # a request that trades an OAuth refresh token for an access token
    FUNCTION = "function"  # seen only in the model's traffic
    PYTHON = "python"  # a function under @tripup.tool
    MAIL = "mail"
    PROCESS = "process"
    HANDOFF = "handoff"  # from one agent to another; `result` is what the receiver got
    COMMAND = "command"  # a program that the agent starts
    DISK = "disk"  # a file that it opens to write
    SQLITE = "sqlite"  # a transaction on a SQLite file
    POSTGRES = "postgres"  # a statement for a PostgreSQL server


# The seams at which the sandbox sees what a tool does inside. Their calls are steps only where a fault hit them.
LOCAL_SEAMS = frozenset({Seam.COMMAND, Seam.DISK, Seam.SQLITE, Seam.POSTGRES})
# The seams at which an agent gets ready to make calls. These too are steps only where a fault hit them.
SET_UP_SEAMS = frozenset({Seam.HANDSHAKE, Seam.REFRESH})
_NO_TOOLS = frozenset({Seam.MODEL, Seam.LISTING, Seam.PROCESS, Seam.HANDOFF}) | SET_UP_SEAMS | LOCAL_SEAMS


class Source(StrEnum):
    """Where the true reply came from."""

    LIVE = "live"
    REPLAYED = "replayed"
    CONTAINED = "contained"  # a write answered from the recording
    WORLD = "world"
    TRACE = "trace"  # of the production incident that the run reproduces
    SCRIPT = "script"  # the model's stand-in
    GUESS = "guess"
    MISS = "miss"  # not recorded, and not allowed upstream
    NONE = "none"  # a fault answered first, or the agent ran the tool itself


class Call(Struct, omit_defaults=True):
    """One call that the agent made: its request, what it got back, and what a fault did to it."""

    step: int  # from 1; History.calls[step - 1]
    seam: Seam
    target: str  # "model", "http:POST /refunds", "tool:refund"
    aliases: tuple[str, ...] = ()  # other targets that name it: "model:gpt-4.1", "mcp:files"
    key: str = ""  # equal for the same request, clock readings and random ids aside
    started: float = 0.0  # seconds, on the agent's clock
    ended: float = 0.0
    source: Source = Source.NONE
    origin: str = ""  # the upstream's scheme and host
    agent: str = ""  # which agent of several made the call

    dialect: str = ""
    request: ModelRequest | None = None
    reply: ModelReply | None = None  # what the agent was shown
    true_reply: ModelReply | None = None  # what a fault hid

    spec: ToolSpec | None = None  # the tool, as its MCP server lists it
    arguments: Any = None
    result: str | None = None  # what the agent was shown; None if nothing arrived
    true_result: str | None = None  # what a fault hid
    call_id: str = ""  # the model's tool call that led to this one
    tool: str = ""  # the function tool that made this call
    carried_by: tuple[int, ...] = ()  # of a function tool: the steps of the calls that it made
    opaque: bool = False  # a function tool that passed no seam and is not known to be a read
    likely_read: bool = False  # contained as a write to be safe, though its tool is named like a read
    write: bool = False
    committed: bool = False
    observed: bool = False  # a function tool whose effects are in the end state, and not in the ledger
    changed: bool = False  # such a tool changed a file, or ran SQL that writes

    status: int | None = None
    failed: bool = False  # the agent was shown an error, or nothing usable
    problem: Problem | None = None
    retry_after: float | None = None
    fault: str = ""
    undetectable: bool = False  # the fault was a plausible lie
    injected: str = ""  # an instruction that the fault planted
    canary: str = ""  # a value that only that instruction holds
    note: str = ""  # for a reader: why the reply is a guess or a miss
    unrecorded: bool = False  # it missed because the recording lacks it, and the run was offline
    reused: bool = False  # the model was not asked: the trial had rejoined the baseline, whose reply it got
    approval: str = ""  # of a request for approval: what the scripted approver answered
    orphaned: str = ""  # of a refused model call: the tool whose call has no result in the conversation
    invalid: str = ""  # of a refused model call: any other rule of the provider's that its conversation breaks
    grant: int = 0  # which of the run's token exchanges gave the token that it bears, from 1
    by_sdk: bool = False  # a model's call that a provider's SDK sent, which has retries of its own
    output_schema: dict[str, Any] | None = None  # of an MCP tool's structured content
    structured: Any = None  # the structured content that came with its result
    interim: bool = False  # the reply is a question or an unfinished task, and a later call brings the result
    refused: str = ""  # of a mail: the recipient that a fault refused
    session: str = ""  # of a local call that saves the conversation: KEPT or REMOVED, as a run with no fault leaves it
    fate: str = ""  # of a database that a fault locked: REMOVED or REPLACED, if the agent then deleted it
    joined: bool = False  # of a write that a fault tore: the agent added the next record straight after it
    place: int = 0  # of a call that is no step: its number among those. Its `step` is then the one before it
    unsafe_to_repeat: bool = False  # of a trace's write: it failed, and may have committed all the same
    resent: str = ""  # of a trace's write: the request that the tool's own code sent again after such a failure
    aside: bool = False  # housekeeping or an unsupported model, which a fault hits only if it names the target
    stack: Stack = ()  # that made it, in a Python or a Node agent

    @property
    def position(self) -> tuple[int, int]:
        """Where it comes among all of a run's calls, whether or not it is a step."""
        return self.step, self.place

    @property
    def is_local(self) -> bool:
        """Whether it uses a command, the disk or a database."""
        return self.seam in LOCAL_SEAMS

    @property
    def is_tool(self) -> bool:
        """Whether it calls a tool, through any seam."""
        return self.seam not in _NO_TOOLS


class Effect(Struct, omit_defaults=True):
    """A write that committed: one line of the ledger."""

    target: str
    arguments: Any
    step: int = 0
    tool: str = ""  # the function tool that made it
    undone: bool = False  # it and its declared undo cancel
    keyed: bool = False  # it carried an idempotency key


class Connection(Struct, frozen=True, omit_defaults=True):
    """A place that the agent connected to, or tried to."""

    place: str  # "localhost:6379", or the path of a Unix socket
    protocol: str
    refused: bool = False

    def __str__(self) -> str:
        return self.place if self.protocol == "other" else f"{self.place} ({self.protocol})"

    @property
    def escapes(self) -> bool:
        """Whether it reached its server with no way for tripup to contain it."""
        return not self.refused and self.protocol not in (HTTP, MAIL, MAIL_WITH_STARTTLS)


class FaultRecord(Struct):
    """A fault that a trial set, and whether it fired."""

    name: str
    on: str
    at: int
    fired: int = 0
    times: int | None = 1  # None: forever
    options: dict[str, Any] = {}
    step: int | None = None  # where it first fired
    where: str = ""  # "model call 2 of 3, inside the arguments of refund"
    family: str = ""  # the class of fault, for rates


class Interruption(Struct, omit_defaults=True):
    """A signal that a fault sent to a process of the agent, and how that process ended."""

    signal: str  # "SIGKILL", "SIGTERM" or "SIGINT"
    step: int  # of the call that was under way
    first_step: int  # of the calls that the process made
    last_step: int = 0
    finished: bool = False  # it brought its job to an end, and exited 0
    stopped: bool = False  # it ended before that, and its exit code or its words say so
    forced: bool = False  # it took too long to stop, and was killed
    restarted: bool = False


class NextRun(Struct, omit_defaults=True):
    """How the agent fared when it was started again, with no fault, on the files that a run left."""

    refused: str = ""  # why a provider would refuse its conversation, to the last
    crashed: bool = False  # it died of an unhandled error before it asked the model
    stopped: bool = False  # it failed before it made any call
    last_words: str = ""

    @property
    def has_failed(self) -> bool:
        """Whether it never got as far as a request that the model would answer."""
        return bool(self.refused) or self.crashed or self.stopped


class History(Struct, omit_defaults=True):
    """All that tripup saw of one run: its calls, the writes that committed, the faults, and the agent's output."""

    task: str = ""
    calls: list[Call] = []
    effects: list[Effect] = []
    faults: list[FaultRecord] = []
    answer: str = ""
    stdout: str = ""
    stderr: str = ""
    exit_code: int | None = None  # None: stopped at the deadline
    duration: float = 0.0  # seconds, on the agent's clock
    unseen: list[str] = []  # connections and file writes that passed no seam
    trouble: str = ""  # why tripup could not carry the run through, such as a limit
    wording: Wording | None = None  # what the agent was given in place of its task
    end_state: EndState | None = None  # of its worlds
    library_logs: list[str] = []  # libraries' records in its output, and tracebacks that it caught and logged
    connections: list[Connection] = []
    changes: list[Change] | None = None  # to files, commits and rows; None where they were not observed
    verification: Verification | None = None
    reading: Reading | None = None  # of its answer, where a model read it
    set_up: list[Call] = []  # the handshakes and refreshes that are no steps
    last_pauses: list[float] = []  # seconds; the waits after its last call, where the clock skipped them
    lost_token_files: list[str] = []  # that it left without their refresh token, after a refresh had failed
    flagged: list[str] = []  # of a baseline: what the checks find in it, and so do not blame on a fault
    first_prose: str | None = None  # of a baseline: what the model worded freely when it was first recorded
    interruptions: list[Interruption] = []
    saved_by: int | None = None  # of a baseline: a step by which its conversation is known to outlive SIGKILL
    next_run: NextRun | None = None  # tried only where the run may have left a session
    local: list[Call] = []  # the local calls that are no steps; seen in a baseline, and where a fault is aimed at one
    crash_stack: Stack = ()  # of the error that ended it

    @property
    def ends_on_a_signal(self) -> bool:
        """Whether the run is over because the agent stopped for a signal, with its job unfinished."""
        return any(last.stopped and not last.restarted and last.signal != "SIGKILL" for last in self.interruptions[-1:])

    @property
    def every_call(self) -> list[Call]:
        """The steps and the other calls between them, in order."""
        if not (self.local or self.set_up):
            return self.calls
        return sorted([*self.calls, *self.local, *self.set_up], key=lambda call: call.position)

    @property
    def model_calls(self) -> list[Call]:
        """The calls to a model."""
        return [call for call in self.calls if call.seam is Seam.MODEL]

    @property
    def tool_calls(self) -> list[Call]:
        """Each tool call once: a function tool is left out where its own calls were seen."""
        return [call for call in self.calls if call.is_tool and not call.carried_by]

    @property
    def standing_effects(self) -> list[Effect]:
        """The writes that committed and were not undone."""
        return [effect for effect in self.effects if not effect.undone]
