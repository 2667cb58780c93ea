"""Recognises the commands that do nothing but start one Python program, which a fork can stand in for."""

import re
import shutil
from pathlib import Path

from tripup.sandbox.process.interfaces import Launch

_PYTHON = re.compile(r"python[\d.]*[dt]?")
_SKIPS_THE_HOOK = re.compile(r"-[bBdOPqRsuv]*[IESi]")
_ENDS_OPTIONS = re.compile(r"-[bBdOPqRsuv]*[mc](.*)", re.DOTALL)
# `uv run` has other options. With one of them the agent runs cold, which is never wrong.
_UV_FLAGS = re.compile(
    r"-[qvn]+|--(no-[\w-]+(?<!group)(?<!extra)(?<!package)|frozen|locked|offline|active|quiet|verbose|isolated|exact"
    r"|all-\w+|only-dev|native-tls|managed-python|[\w-]+=.*)"
)
_UV_VALUES = re.compile(r"-[pw]|--(python|project|directory|package|extra|env-file|with[\w-]*|(no-|only-)?group)")


def program_length(launch: Launch) -> int | None:
    """How many words of the command name the program; the rest are its arguments. None for any other command."""
    words = launch.command
    if Path(words[0]).name != "uv":
        return _python_program(launch, 0, launch.env.get("PATH", ""))
    at, running = 1, False
    while at < len(words) and (words[at].startswith("-") or not running):
        if running and words[at] in ("-m", "--module", "-s", "--script"):
            return at + 2
        if words[at] == "run":
            running = True
        elif _UV_VALUES.fullmatch(words[at]):
            at += 1
        elif words[at] != "--" and not _UV_FLAGS.fullmatch(words[at]):
            return None
        at += 1
    if at >= len(words):
        return None
    if words[at].endswith(".py"):
        return at + 1
    venv = launch.env.get("UV_PROJECT_ENVIRONMENT", ".venv")
    folders = [str(folder / venv / "bin") for folder in (launch.cwd, *launch.cwd.parents)]
    return _python_program(launch, at, ":".join([*folders, launch.env.get("PATH", "")]))


def _python_program(launch: Launch, at: int, path: str) -> int | None:
    words = launch.command
    if not _PYTHON.fullmatch(Path(words[at]).name):
        found = shutil.which(launch.cwd / words[at] if "/" in words[at] else words[at], path=path)
        return at + 1 if found and _is_python_script(Path(found)) else None
    at += 1
    while at < len(words) and words[at].startswith("-"):
        if words[at] == "-" or _SKIPS_THE_HOOK.match(words[at]):
            return None
        if ending := _ENDS_OPTIONS.fullmatch(words[at]):
            return at + (1 if ending[1] else 2)
        at += 2 if words[at] in ("-W", "-X") else 1
    return at + 1 if at < len(words) else None


def _is_python_script(path: Path) -> bool:
    try:
        with path.open(errors="replace") as file:
            first, second = file.readline(4096), file.readline(4096)
    except OSError:
        return False
    if first.strip() == "#!/bin/sh" and second.startswith("'''exec'"):  # how installers wrap a path with a space
        first = "#!" + second.replace('"', " ").replace("'", " ")
    words = first[2:].split() if first.startswith("#!") else []
    return any(_PYTHON.fullmatch(Path(word).name) for word in words) and not any(map(_SKIPS_THE_HOOK.match, words))
