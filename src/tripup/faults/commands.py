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


def _vet_code(options: Options) -> None:
    if not 0 < options.get("code", 1) <= _HIGHEST_CODE:
        raise ValueError(f"`code` is an exit code from 1 to {_HIGHEST_CODE}")


@fault(
    "command-hangs",
    seams=_SEAMS,
    family="delay",
    reaches=False,
    seen=["https://github.com/openai/codex/issues/4337"],
)
def command_hangs(hit: Hit) -> Action | None:
    """The command never ends, and does nothing.

    If the model wrote the command line, a child of the command hangs too, and holds its output open.
    """
    if _LIMITS_ITSELF.search(hit.call.arguments["command"]):
        return None
    if _could_be_anything(hit):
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
    seen=["https://github.com/Aider-AI/aider/issues/1010"],
)
def command_fails(hit: Hit) -> Action:
    """The command prints an error and exits with `code`, having done nothing. git finds its index locked."""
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
    seen=["https://github.com/PrimeIntellect-ai/nano-rlm/pull/61"],
)
def command_bad_bytes(hit: Hit) -> Action | None:
    """The command runs, and its output begins with a line that is not UTF-8.

    A sweep tries it where the model wrote the command line, and the command changed no file.
    """
    if hit.planning and (hit.call.write or not _could_be_anything(hit)):
        return None
    return Misbehave("run", stdout="note: locale is français\n".encode("latin-1"))


@fault(
    "command-leaves-child",
    seams=_SEAMS,
    family="delay",
    reaches=False,
    seen=["https://github.com/anomalyco/opencode/issues/47350"],
)
def command_leaves_child(hit: Hit) -> Action | None:
    """The command runs and exits, and leaves a daemon that holds its output open.

    A sweep tries it where the model wrote the command line, and the command changed no file.
    """
    is_unfair = hit.call.write or not _could_be_anything(hit) or _LIMITS_ITSELF.search(hit.call.arguments["command"])
    if hit.planning and is_unfair:
        return None
    return Misbehave("run", child="detached")
