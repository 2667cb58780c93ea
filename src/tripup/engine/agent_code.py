"""Finds the files of the agent's own code, and makes their digests for the build's fingerprint."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

_SCRIPT_SUFFIXES = {
    ".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".cts", ".jsx", ".tsx",
    ".sh", ".bash", ".zsh", ".rb", ".php", ".pl", ".go", ".java",
}  # fmt: skip
_SHELL_SUFFIXES = {".sh", ".bash", ".zsh"}
_LIBRARY_FOLDERS = {"site-packages", "dist-packages", "node_modules", ".venv", "venv", ".git"}
_SHELL_LINE = re.compile(rb"#!.*\b(ba|da|z|k)?sh\b")
_PATH = re.compile(r"[\w./-]+")


def code_digests(command: list[str], seen: Iterable[str], root: Path, cwd: Path, written: set[Path]) -> dict[str, str]:
    """Returns a digest of each file of the agent's code, by its path from the project's folder.

    They are the scripts that the command names, the files that the hooks have `seen` it load or start, and whatever
    scripts a shell script among those names. A file that the agent has `written` is its work, and not its code.
    """
    named = [path for word in command for path in _scripts_in(word, cwd)]
    folders = [root.resolve(), cwd, *(path.parent for path in named if path.suffix in _SCRIPT_SUFFIXES)]
    waiting = [*named, *(Path(name).resolve() for name in seen if _is_script(Path(name)))]
    digests = {}
    visited = set(written)
    while waiting:
        path = waiting.pop()
        name = _name_in_project(path, folders)
        if name is None or path in visited:
            continue
        visited.add(path)
        with suppress(OSError):  # it was there only in the run's own view of the files
            source = path.read_bytes().removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")
            digests[name] = hashlib.sha256(source).hexdigest()[:12]
            if path.suffix in _SHELL_SUFFIXES or _SHELL_LINE.match(source):
                text = source.decode(errors="replace")
                waiting += [*_scripts_in(text, cwd), *_scripts_in(text, path.parent)]
    return dict(sorted(digests.items()))


def _is_script(path: Path) -> bool:
    """Returns whether the path is a file that an interpreter runs, by its suffix or its first line."""
    with suppress(OSError, ValueError):
        if path.is_file():
            with path.open("rb") as file:
                return path.suffix in _SCRIPT_SUFFIXES or file.read(2) == b"#!"
    return False


def _scripts_in(text: str, folder: Path) -> Iterator[Path]:
    """Yields the scripts that a shell command names. What follows a variable, as in `$HERE/lib.sh`, is in `folder`."""
    words = {*_PATH.findall(text), *re.findall(r"(?:\$\w+|[)}\"])/([\w./-]+)", text), text}
    for word in sorted(words):
        if _is_script(folder / word):
            yield Path(os.path.realpath(folder / word))


def _name_in_project(path: Path, folders: list[Path]) -> str | None:
    """Returns the path from the first of the folders that holds it. None if none does, or if it is a library's."""
    for folder in folders:
        if path.is_relative_to(folder):
            relative = path.relative_to(folder)
            return None if _LIBRARY_FOLDERS.intersection(relative.parts) else str(relative)
    return None
