"""The kinds of entry in a job's record. Their class names and fields are stored, so they must not change."""

from datetime import UTC, datetime
from typing import Any, Literal

from msgspec import Struct, field

from tripup.config.rescue import Alternate
from tripup.store.recording.file import ChainLink

RECORD_FORMAT = 1

Kind = Literal["switch", "write", "departure", "unseen"]
Answer = Literal["approved", "denied", "made", "not-made", "timed-out", "withdrawn"]
Ending = Literal["completed", "stopped", "failed", "interrupted"]


def now() -> str:
    """Returns the current time in UTC, in ISO 8601 form."""
    return datetime.now(UTC).isoformat(timespec="milliseconds")


class Stamped(Struct, kw_only=True, omit_defaults=True, tag_field="event", tag=str.lower):
    """An entry with the time at which it was made. It is tagged with its class name in lower case."""

    at: str = field(default_factory=now)


class Opened(Stamped):
    """The job was created. This is the first entry of every record."""

    format: int
    job: str
    agent: str
    command: list[str]
    settings: dict[str, Any]
    folder: str
    drill: str = ""  # the faults that are injected, as `--fault` spells them
    steps: int = 0  # how many model calls the whole job takes, where that is known


class Started(Stamped):
    """The agent was started. Each start but the first is answered from the journal."""

    alternates: list[Alternate] = []


class Sent(Stamped):
    """A call is about to be made. The entry is on disk before the call leaves."""

    call: int  # its number in the job, from 1
    scope: str
    target: str
    request: str  # the last link of its lines
    links: list[ChainLink] = []  # those that no earlier call had
    provider: str = ""  # of a model call
    write: bool = False
    arguments: Any = None  # of a write


class Answered(Stamped):
    """A call got its reply. The entry is on disk before the agent sees the reply."""

    call: int
    status: int  # 0 if no reply came
    headers: tuple[tuple[str, str], ...] = ()
    chunks: list[str] = []
    streamed: bool = False
    binary: bool = False  # the chunks are in base64
    alternate: str = ""  # who answered, if not the agent's own provider
    failed: bool = False
    unknown: bool = False  # a write that may have been made all the same
    unheard: bool = False  # the agent had stopped waiting
    withheld: bool = False  # the reply held a credential, so it is not kept and the call is made again


class Unseen(Stamped):
    """A function tool that may write ran with no traffic, so the journal cannot keep it from running again."""

    tool: str


class Failed(Stamped):
    """A model provider failed."""

    provider: str
    what: str
    detected: str  # the evidence
    passed: bool = False  # it was waited out
    alternate: str = ""  # which one failed, if not the agent's own provider


class Proposed(Stamped):
    """A question was put to a person."""

    id: str
    kind: Kind
    failed: str  # what went wrong
    detected: str  # the evidence
    kept: str  # the progress that the journal holds
    proposal: str  # what happens if it is approved
    losses: list[str] = []  # what cannot be translated
    provider: str = ""
    alternate: Alternate | None = None
    call: int = 0  # the write in question
    difference: str = ""  # it quotes the agent's requests, so no webhook gets it
    by: str = "tripup"


class Decided(Stamped):
    """A proposal was answered, timed out or was withdrawn."""

    proposal: str  # its id
    answer: Answer
    by: str = ""  # as declared
    via: str = ""  # where it was answered, or why it was withdrawn
    account: str = ""  # on this machine


class Ended(Stamped):
    """The job completed or stopped. More entries follow if it is resumed."""

    ending: Ending
    why: str = ""
    exit_code: int | None = None
    replayed_calls: int = 0  # of the model
    replayed_writes: int = 0
    files: list[str] = []  # that the agent was seen to write
    limits: list[str] = []  # caveats for whoever reads the record


Event = Opened | Started | Unseen | Failed | Proposed | Decided | Ended
Entry = Event | Sent | Answered
