"""Finds the files of the agent's own code, names them for reports, and makes their digests for a fingerprint."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from tripup.core.locations import Frame, repository_root

_SCRIPT_SUFFIXES = {
    ".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".cts", ".jsx", ".tsx",
    ".sh", ".bash", ".zsh", ".rb", ".php", ".pl", ".go", ".java",
}  # fmt: skip
_SHELL_SUFFIXES = {".sh", ".bash", ".zsh"}
_LIBRARY_FOLDERS = {"site-packages", "dist-packages", "node_modules", ".venv", "venv", ".git"}
_SHELL_LINE = re.compile(rb"#!.*\b(ba|da|z|k)?sh\b")
_PATH = re.compile(r"[\w./-]+")
_IN_A_PACKAGE = re.compile(r".*/(?:site-packages|dist-packages|node_modules)/(((?:@[^/]+/|google/)?[^/.]+).*)")
_TRIPUP = Path(__file__).resolve().parents[1]


class CodeNames:
    """Tells the user's files from libraries, and names both without the machine's paths."""

    def __init__(self, command: list[str], root: Path, cwd: Path) -> None:
        self._root = root.resolve()
        self._repository = repository_root(self._root)
        self._folders = _code_folders([path for word in command for path in _scripts_in(word, cwd)], root, cwd)

    def frame(self, file: str, line: int, function: str) -> Frame | None:
        """Returns a frame as a history holds it. None if it is tripup's, or is neither the user's nor a package's."""
        path = Path(os.path.realpath(file))
        if path.is_relative_to(_TRIPUP):
            return None
        if function in ("<module>", "<anonymous>"):
            function = ""
        library = _IN_A_PACKAGE.match(file)
        if library:
            return Frame(library[1], line, function, package=library[2])
        name = self._name(path) or self._name(Path(file))
        return Frame(name, line, function) if name else None

    def _name(self, path: Path) -> str | None:
        if not path.is_relative_to(self._repository):
            return _name_in_project(path, self._folders)
        if _name_in_project(path, [self._repository]):
            return os.path.relpath(path, self._root)
        return None


def code_digests(command: list[str], seen: Iterable[str], root: Path, cwd: Path, written: set[Path]) -> dict[str, str]:
    """Returns a digest of each file of the agent's code, by its path from the project's folder.

    They are the scripts that the command names, the files that the hooks have `seen` it load or start, and whatever
    scripts a shell script among those names. A file that the agent has `written` is its work, and not its code.
    """
    named = [path for word in command for path in _scripts_in(word, cwd)]
    folders = _code_folders(named, root, cwd)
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


def _code_folders(scripts: list[Path], root: Path, cwd: Path) -> list[Path]:
    """Returns the folders that hold the user's code, given the scripts that the agent's command names."""
    return [root.resolve(), cwd, *(path.parent for path in scripts if path.suffix in _SCRIPT_SUFFIXES)]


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
