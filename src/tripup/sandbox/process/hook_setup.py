"""Gets tripup's start-up hooks into an agent, and reads the notes that they leave."""

import json
import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from tripup.sandbox import hooks
from tripup.sandbox.hooks.audit_log import file_mark
from tripup.sandbox.process.interfaces import Launch

_STARTUP = Path(hooks.__file__).with_name("startup")
_OUR_FRAME = re.compile(rf'  File "{re.escape(str(_STARTUP.parent))}/\w+\.py", line \d+, in \S+\n(    .*\n)*')


@dataclass(frozen=True)
class RunFolders:
    scratch: Path  # the whole run's; what the agent writes there is not noted
    private: Path  # the launcher's, with a path short enough for a socket's address
    run: Path  # inside it, for one run of the agent

    @property
    def notes(self) -> Path:
        return self.run / "notes"

    @property
    def clock(self) -> Path:
        return self.run / "clock"

    @property
    def line(self) -> Path:
        return self.run / "line"


def environment(launch: Launch, folders: RunFolders, virtual: bool) -> dict[str, str]:
    settings = {
        "fast": launch.fast,
        "ports": launch.ports,
        "scratch": str(folders.scratch),
        "private": str(folders.private),
        "notes": str(folders.notes),
    }
    if virtual:
        settings |= {"clock": str(folders.clock), "line": str(folders.line)}
    env = launch.env | {
        "TRIPUP_HOOK": json.dumps(settings),
        "PYTHONUNBUFFERED": "1",  # or an agent that is killed loses what it has said
        "PYTHONPATH": os.pathsep.join(filter(None, [str(_STARTUP), launch.env.get("PYTHONPATH")])),
    }
    env.setdefault("PYTHONHASHSEED", "0")  # or a set in a prompt would have another order in each run
    if launch.seed is not None:
        env["TRIPUP_RANDOM_SEED"] = str(launch.seed)
    scripts = ["network.cjs", "clock.cjs"] if launch.fast or launch.seed is not None else ["network.cjs"]
    required = [f"--require {json.dumps(str(_STARTUP / name), ensure_ascii=False)}" for name in scripts]
    env["NODE_OPTIONS"] = " ".join([*required, launch.env.get("NODE_OPTIONS", "")]).strip()
    return env


def tidied(stderr: str, uncaught: list[str]) -> str:
    """Indents the later lines of an exception's message, which would read as the agent's own last words."""
    for message in uncaught:
        before, found, after = stderr.rpartition(message)
        stderr = before + found.replace("\n", "\n  ") + after
    return _OUR_FRAME.sub("", stderr)  # Python 3.10 puts back the frames that the hook takes out


@dataclass
class AuditLog:
    hooked: bool = False
    modules: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    connections: list[str] = field(default_factory=list)
    logged: list[str] = field(default_factory=list)
    uncaught: list[str] = field(default_factory=list)  # messages of several lines
    # What the first Python process did, in order: [module] for an import, and [name, value] for a variable that it set.
    steps: list[list[str]] = field(default_factory=list)
    lazy_work: list[list[str]] = field(default_factory=list)
    printed: str | None = None  # the start of its output, on both streams


def read_notes(path: Path) -> AuditLog:
    notes, first = AuditLog(), None
    for line in path.read_bytes().splitlines():
        try:
            pid, kind, *words = json.loads(line)
        except ValueError:  # cut short by a full disk
            continue
        first = first or pid
        if kind == "file":
            notes.files += words
        elif kind == "named":
            notes.files += words[:1] if file_mark(words[0]) != words[1] and not os.path.isdir(words[0]) else []
        elif kind == "connection":
            notes.connections += words
        elif kind == "logged":
            notes.logged.append(words[1].encode(errors="replace").decode())
        elif kind == "uncaught":
            notes.uncaught += words
        elif kind == "lazy":
            notes.lazy_work.append(words)
        elif words and pid == first:
            notes.steps.append(words)
            notes.modules += words if kind == "installed" else []
    notes.hooked = first is not None
    notes.files = list(dict.fromkeys(map(os.path.realpath, notes.files)))
    notes.connections = list(dict.fromkeys(notes.connections))
    return notes
