"""Gets tripup's start-up hooks into an agent, and reads the audit log that they write."""

import json
import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from tripup.sandbox import hooks
from tripup.sandbox.hooks.audit_log import file_stamp
from tripup.sandbox.process.interfaces import Launch, ObservedSite, RawStack

_STARTUP = Path(hooks.__file__).with_name("startup")
_OUR_FRAME = re.compile(rf'  File "{re.escape(str(_STARTUP.parent))}/\w+\.py", line \d+, in \S+\n(    .*\n)*')


@dataclass(frozen=True)
class RunFolders:
    """The folders and files that tripup shares with the hooks in one run of an agent."""

    scratch: Path  # the whole run's; what the agent writes there is not recorded
    private: Path  # the launcher's, with a path short enough for a socket's address
    run: Path  # inside it, for one run of the agent

    @property
    def audit_log(self) -> Path:
        """The file in which the hooks record what the agent does."""
        return self.run / "notes"

    @property
    def clock(self) -> Path:
        """The file that holds the seconds skipped so far."""
        return self.run / "clock"

    @property
    def socket(self) -> Path:
        """The Unix socket on which tripup listens for the hooks."""
        return self.run / "line"


def environment(launch: Launch, folders: RunFolders, virtual: bool) -> dict[str, str]:
    """Returns the launch's environment with the hooks for Python and Node added. `virtual` adds the virtual clock."""
    settings = {
        "fast": launch.fast,
        "ports": launch.ports,
        "scratch": str(folders.scratch),
        "private": str(folders.private),
        "notes": str(folders.audit_log),
        "code": launch.notes_code,
    }
    if virtual:
        settings |= {"clock": str(folders.clock), "line": str(folders.socket)}
    env = launch.env | {
        "TRIPUP_HOOK": json.dumps(settings),
        "PYTHONUNBUFFERED": "1",  # or an agent that is killed loses what it has said
        "PYTHONPATH": os.pathsep.join(filter(None, [str(_STARTUP), launch.env.get("PYTHONPATH")])),
    }
    env.setdefault("PYTHONHASHSEED", "0")  # or a set in a prompt would have another order in each run
    if launch.seed is not None:
        env["TRIPUP_RANDOM_SEED"] = str(launch.seed)
    scripts = ["network.cjs", "call_sites.cjs"]
    if launch.fast or launch.seed is not None:
        scripts.append("clock.cjs")
    required = [f"--require {json.dumps(str(_STARTUP / name), ensure_ascii=False)}" for name in scripts]
    env["NODE_OPTIONS"] = " ".join([*required, launch.env.get("NODE_OPTIONS", "")]).strip()
    return env


def tidy_stderr(stderr: str, uncaught: list[str]) -> str:
    """Returns the agent's error output without the hooks' frames, and with exceptions' later lines indented.

    Those lines of an uncaught exception's message would otherwise read as the agent's own last words.
    """
    for message in uncaught:
        before, found, after = stderr.rpartition(message)
        stderr = before + found.replace("\n", "\n  ") + after
    return _OUR_FRAME.sub("", stderr)  # Python 3.10 puts back the frames that the hook takes out


@dataclass
class AuditLog:
    """What the hooks recorded in one run of an agent."""

    hooked: bool = False  # a start-up hook wrote to the log
    modules: list[str] = field(default_factory=list)  # the installed ones that the first process imported
    files: list[str] = field(default_factory=list)  # that were changed
    code: list[str] = field(default_factory=list)  # the agent's own files that it loaded, and any that commands name
    connections: list[str] = field(default_factory=list)  # that did not go to tripup
    logged: list[str] = field(default_factory=list)  # libraries' log records, and caught tracebacks
    uncaught: list[str] = field(default_factory=list)  # messages of several lines
    # What the first Python process did, in order: [module] for an import, and [name, value] for a variable that it set.
    steps: list[list[str]] = field(default_factory=list)
    lazy_work: list[list[str]] = field(default_factory=list)  # see `sandbox/hooks/cache_warmup.py`
    call_sites: list[ObservedSite] = field(default_factory=list)
    crash: ObservedSite | None = None
    printed: str | None = None  # the start of its output, on both streams


def read_audit_log(path: Path) -> AuditLog:
    """Reads the entries that the hooks of all the agent's processes wrote."""
    log = AuditLog()
    first_pid = None
    stacks: dict[object, RawStack] = {}
    for line in path.read_bytes().splitlines():
        try:
            pid, kind, *words = json.loads(line)
        except ValueError:  # cut short by a full disk
            continue
        if kind == "stack":
            name, frames = words
            stacks[name] = tuple(map(tuple, frames))
        elif kind == "call":
            label, size, name = words
            log.call_sites.append(ObservedSite(label, size, stacks.get(name, ())))
        elif kind == "crash":
            label, name = words
            log.crash = ObservedSite(label, None, stacks.get(name, ()))
        else:
            first_pid = first_pid or pid
        if kind == "file":
            log.files += words
        elif kind == "named":
            name, stamp_before = words
            log.code.append(name)
            if file_stamp(name) != stamp_before and not os.path.isdir(name):
                log.files.append(name)
        elif kind == "code":
            log.code += words
        elif kind == "connection":
            log.connections += words
        elif kind == "logged":
            log.logged.append(words[1].encode(errors="replace").decode())
        elif kind == "uncaught":
            log.uncaught += words
        elif kind == "lazy":
            log.lazy_work.append(words)
        elif kind in ("installed", "standard", "variable") and pid == first_pid:
            log.steps.append(words)
            if kind == "installed":
                log.modules += words
    log.hooked = first_pid is not None
    log.files = list(dict.fromkeys(map(os.path.realpath, log.files)))
    log.connections = list(dict.fromkeys(log.connections))
    return log
