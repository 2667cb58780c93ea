"""Recognises the commands that do nothing but start one Python program, which a fork can stand in for."""

import re
import shutil
from pathlib import Path

from tripup.sandbox.process.interfaces import Launch

_LONGEST_LINE = 4096  # characters
_PYTHON = re.compile(r"python[\d.]*[dt]?")
_SKIPS_THE_HOOK = re.compile(r"-[bBdOPqRsuv]*[IESi]")
_ENDS_OPTIONS = re.compile(r"-[bBdOPqRsuv]*[mc](.*)", re.DOTALL)
# `uv run` has other options. With one of them the agent runs cold, which is never wrong.
_UV_FLAGS = re.compile(
    r"-[qvn]+|--(no-[\w-]+(?<!group)(?<!extra)(?<!package)|frozen|locked|offline|active|quiet|verbose|isolated|exact"
    r"|all-\w+|only-dev|native-tls|managed-python|[\w-]+=.*)"
)
_UV_OPTIONS_WITH_A_VALUE = re.compile(
    r"-[pw]|--(python|project|directory|package|extra|env-file|with[\w-]*|(no-|only-)?group)"
)


def program_length(launch: Launch) -> int | None:
    """Returns how many words of the command name the Python program; the rest are its arguments.

    Returns None for a command that a fork cannot stand in for.
    """
    words = launch.command
    if Path(words[0]).name != "uv":
        return _python_program(launch, 0, launch.env.get("PATH", ""))
    at = 1
    is_after_run = False
    while at < len(words) and (words[at].startswith("-") or not is_after_run):
        if is_after_run and words[at] in ("-m", "--module", "-s", "--script"):
            return at + 2
        if words[at] == "run":
            is_after_run = True
        elif _UV_OPTIONS_WITH_A_VALUE.fullmatch(words[at]):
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
    """Does what `program_length` does, where the word at `at` should be Python or a script found on `path`."""
    words = launch.command
    if not _PYTHON.fullmatch(Path(words[at]).name):
        program = launch.cwd / words[at] if "/" in words[at] else words[at]
        found = shutil.which(program, path=path)
        if found and _is_python_script(Path(found)):
            return at + 1
        return None
    at += 1
    while at < len(words) and words[at].startswith("-"):
        if words[at] == "-" or _SKIPS_THE_HOOK.match(words[at]):
            return None
        ending = _ENDS_OPTIONS.fullmatch(words[at])
        if ending and ending[1]:  # as in -mpackage
            return at + 1
        if ending:  # the module or the code is the next word
            return at + 2
        if words[at] in ("-W", "-X"):  # these take a value
            at += 1
        at += 1
    if at >= len(words):
        return None
    return at + 1


def _is_python_script(path: Path) -> bool:
    """Returns whether the file's `#!` line starts Python, with no option that would skip the hook."""
    try:
        with path.open(errors="replace") as file:
            first = file.readline(_LONGEST_LINE)
            second = file.readline(_LONGEST_LINE)
    except OSError:
        return False
    if first.strip() == "#!/bin/sh" and second.startswith("'''exec'"):  # how installers wrap a path with a space
        first = "#!" + second.replace('"', " ").replace("'", " ")
    if not first.startswith("#!"):
        return False
    words = first.removeprefix("#!").split()
    return any(_PYTHON.fullmatch(Path(word).name) for word in words) and not any(map(_SKIPS_THE_HOOK.match, words))
