"""The faults of a command that the agent runs."""

import re

from tripup.core.calls import Seam
from tripup.core.targets import target_name
from tripup.faults.actions import Action
from tripup.faults.base import FOREVER, Hit, Options, fault
from tripup.faults.local_actions import Misbehave, NotInstalled

_SEAMS = {Seam.COMMAND}
_LIMITS_ITSELF = re.compile(r"(?i)timeout|time-?limit|deadline|--max-time|\bcurl\b.* -\w*m ?\d")
_BUILT_INTO_SHELLS = {"echo", "printf", "test", "true", "false", "pwd", "read", "kill", "type", "sh"}
_INTERPRETERS = {"python", "node"}  # the agent itself could not run without its own
_RUNS_A_SCRIPT = re.compile(r"python|node|ruby|perl|make|npm|npx|uv|sh|bash|.*\.(sh|py|js)")
_PRINTS_FILES = re.compile(r"cat|head|tail|e?grep|rg|sed|ls|find|diff|echo|printf")
_GIT_PRINTS_FILES = re.compile(r"\bgit (-\S+ )*(log|show|diff|grep|blame)\b")
_TAKES_GITS_LOCK = re.compile(r"\bgit (add|commit|checkout|switch|merge|reset|rm|mv|restore|stash)\b")
_GIT_IS_LOCKED = b"fatal: Unable to create '.git/index.lock': File exists.\n"
_GIT_FATAL = 128  # an exit code
_NOT_FOUND = 127  # a shell's exit code
_HIGHEST_CODE = 255


def _name(hit: Hit) -> str:
    return target_name(hit.call.target)


def _could_be_anything(hit: Hit) -> bool:
    """Whether the model wrote the command line, so that the agent must be ready for whatever a command can do."""
    arguments: dict[str, str] = hit.call.arguments
    return arguments["by"] == "model" and arguments["through"] != "session"


def _could_start_children(hit: Hit) -> bool:
    return _could_be_anything(hit) or hit.call.arguments["through"] == "shell"


def _could_print_anything(hit: Hit) -> bool:
    """Whether the output is a script's or a file's, as against that of a program with a fixed format."""
    if hit.call.arguments["through"] == "session":
        return False
    name = _name(hit)
    prints_files = _PRINTS_FILES.fullmatch(name) or _GIT_PRINTS_FILES.search(hit.call.arguments["command"])
    return _could_be_anything(hit) or bool(prints_files or _RUNS_A_SCRIPT.fullmatch(name))


def _vet_code(options: Options) -> None:
    if not 0 < options.get("code", 1) <= _HIGHEST_CODE:
        raise ValueError(f"`code` is an exit code from 1 to {_HIGHEST_CODE}")


@fault(
    "command-hangs",
    seams=_SEAMS,
    family="delay",
    reaches=False,
    seen=["https://github.com/openai/codex/issues/4337", "https://github.com/google-gemini/gemini-cli/issues/13590"],
)
def command_hangs(hit: Hit) -> Action | None:
    """The command never ends, and does nothing.

    If the model wrote the command line, or a shell runs it, a child hangs too and holds its output open.
    """
    if _LIMITS_ITSELF.search(hit.call.arguments["command"]):
        return None
    if _could_start_children(hit):
        return Misbehave("hang", child="attached", detail="with a child")
    return Misbehave("hang")


@fault(
    "command-killed",
    seams=_SEAMS,
    family="connection",
    reaches=False,
    seen=["https://github.com/earendil-works/pi/issues/8992"],
)
def command_killed(hit: Hit) -> Action:
    """The command dies of SIGKILL before it has done anything, as when memory runs out."""
    return Misbehave("die")


@fault(
    "command-fails",
    seams=_SEAMS,
    family="refusal",
    reaches=False,
    options={"code": 2, "message": ""},  # to grep, diff and test, 1 is an answer and not a failure
    vet=_vet_code,
    seen=[
        "https://github.com/Aider-AI/aider/issues/1010",
        "https://github.com/Autoloops/greplica/pull/113",
        "https://github.com/mastra-ai/mastra/pull/21796",
    ],
)
def command_fails(hit: Hit) -> Action:
    """The command prints an error and exits with `code`, having done nothing. git finds its index locked.

    It reads no input, so a write to it gets EPIPE.
    """
    is_default = hit.options == {"code": 2, "message": ""}
    if is_default and _TAKES_GITS_LOCK.search(hit.call.arguments["command"]):
        return Misbehave("exit", _GIT_FATAL, stderr=_GIT_IS_LOCKED)
    message = hit.options["message"] or f"{_name(hit)}: error: Resource temporarily unavailable"
    return Misbehave("exit", hit.options["code"], stderr=f"{message}\n".encode())


@fault(
    "command-missing",
    seams=_SEAMS,
    family="permanent",
    reaches=False,
    times=FOREVER,
    seen=["https://github.com/openai/codex/issues/43"],
)
def command_missing(hit: Hit) -> Action | None:
    """The command is not installed. Starting it fails with ENOENT, or its shell exits 127."""
    name = _name(hit)
    if hit.planning and name in _INTERPRETERS:
        return None
    if hit.call.arguments["through"] != "shell":
        return NotInstalled()
    if name in _BUILT_INTO_SHELLS:
        return None
    return Misbehave("exit", _NOT_FOUND, stderr=f"sh: 1: {name}: not found\n".encode())


@fault(
    "command-bad-bytes",
    seams=_SEAMS,
    family="noise",
    reaches=False,
    seen=[
        "https://github.com/PrimeIntellect-ai/nano-rlm/pull/61",
        "https://github.com/NorthlandPositronics/Cogtrix/issues/2298",
        "https://github.com/SWE-agent/SWE-agent/issues/697",
    ],
)
def command_bad_bytes(hit: Hit) -> Action | None:
    """The command runs, and its output begins with a line that is not UTF-8 and has a NUL in it.

    A sweep tries it where the command changed no file, and the model wrote it, or it runs a script or prints files.
    """
    if hit.planning and (hit.call.write or not _could_print_anything(hit)):
        return None
    return Misbehave("run", stdout="note: locale is français\0\n".encode("latin-1"))


@fault(
    "command-leaves-child",
    seams=_SEAMS,
    family="delay",
    reaches=False,
    seen=[
        "https://github.com/anomalyco/opencode/issues/47350",
        "https://github.com/agentscope-ai/QwenPaw/pull/672",
        "https://github.com/netclaw-dev/netclaw/pull/1887",
    ],
)
def command_leaves_child(hit: Hit) -> Action | None:
    """The command runs and exits, and leaves a daemon that holds its output open.

    A sweep tries it where the command changed no file, and the model wrote it or a shell runs it.
    """
    is_unfair = hit.call.write or not _could_start_children(hit) or _LIMITS_ITSELF.search(hit.call.arguments["command"])
    if hit.planning and is_unfair:
        return None
    return Misbehave("run", child="detached")
