"""Names the paths that a run changed, and tells the agent's job from its housekeeping."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

_TOOL_FOLDERS = {"__pycache__", "node_modules", "site-packages", ".git", ".hg", ".jj", ".tox", ".nox", ".venv", ".npm"}
_SCRATCH_SUFFIXES = {".log", ".pyc", ".pid", ".tmp", ".swp", ".traj", ".coverage"}
_DATA_SUFFIXES = {"", ".json", ".jsonl", ".ndjson", ".txt", ".db", ".sqlite", ".sqlite3", ".pkl", ".pickle", ".bin"}
_HOUSEKEEPING = re.compile(
    r"(?<![a-z])(log|cache|history|session|checkpoint|traj(ectory|ectories)?|trace|transcript|coverage)s?(?![a-z])",
    re.IGNORECASE,
)
_SESSION = re.compile(r"(?<![a-z])(history|session|checkpoint|transcript)s?(?![a-z])", re.IGNORECASE)
_HIDDEN_SESSION = re.compile(r"(?<![a-z])(conversation|chat|thread|message)s?(?![a-z])|state[^/]*$", re.IGNORECASE)
_NO_SESSION_SUFFIXES = {".log", ".lock", ".pid", ".pyc", ".traj"}


def is_session_name(name: str) -> bool:
    """Returns whether the name of a file, a folder or a table has a word such as session or checkpoint in it."""
    return _SESSION.search(name) is not None


def is_housekeeping_name(name: str) -> bool:
    """Returns whether the name of a file, a folder or a table has a word such as log, cache or session in it."""
    return _HOUSEKEEPING.search(name) is not None


@dataclass(frozen=True)
class Places:
    """The agent's working, home and temporary folders, by which its paths are named and classified."""

    cwd: Path
    home: Path
    temporary: list[Path]

    def name(self, path: str) -> str:
        """Returns a name for the path that is the same on another machine: relative to the working or home folder.

        A path that is near neither is returned as it is.
        """
        if Path(path).is_relative_to(self.home) and not Path(path).is_relative_to(self.cwd):
            return "~" + path.removeprefix(str(self.home))
        if Path(path).is_relative_to(self.cwd.parent):
            return os.path.relpath(path, self.cwd)
        return path

    def path(self, name: str) -> str:
        """Returns the absolute path for a name that `name` gave."""
        if name.startswith("~/"):
            return str(self.home) + name[1:]
        return os.path.normpath(os.path.join(self.cwd, name))

    def is_housekeeping(self, path: str) -> bool:
        """Returns whether the path is a cache, a log or a session file. `cache.py` and `HISTORY.md` are not."""
        parts = self._own_parts(path)
        suffix = Path(path).suffix.lower()
        if _TOOL_FOLDERS.intersection(parts) or suffix in _SCRATCH_SUFFIXES:
            return True
        is_data = suffix in _DATA_SUFFIXES or _is_hidden(parts)
        return is_data and any(map(is_housekeeping_name, parts))

    def is_named_as_session(self, path: str) -> bool:
        """Returns whether the path is one that a session file or its draft would have. `session.py` is not."""
        parts = self._own_parts(path)
        suffix = Path(path).suffix.lower()
        if _TOOL_FOLDERS.intersection(parts) or suffix in _NO_SESSION_SUFFIXES:
            return False
        if _is_hidden(parts):
            return any(map(is_session_name, parts)) or _HIDDEN_SESSION.search("/".join(parts)) is not None
        return self.is_housekeeping(path) and any(map(is_session_name, parts))

    def is_log_or_cache(self, path: str) -> bool:
        """Returns whether the path is housekeeping, and is neither a session file nor a draft."""
        return self.is_housekeeping(path) and not (self.is_named_as_session(path) or path.endswith(".tmp"))

    def is_temporary_or_hidden(self, path: str, existed: bool) -> bool:
        """Returns whether the path lies where programs keep their own state: in a temporary or hidden place.

        In the working folder, a hidden file counts only if it is new.
        """
        if Path(path).is_relative_to(self.cwd):
            return _is_hidden(self._own_parts(path)) and not existed
        shared = Path(os.path.commonpath([path, self.cwd]))
        # A project may itself lie in a temporary folder, and then its neighbours are no more temporary than it is.
        is_temporary = any(Path(path).is_relative_to(root) and root.is_relative_to(shared) for root in self.temporary)
        return is_temporary or _is_hidden(self._own_parts(path))

    def _own_parts(self, path: str) -> tuple[str, ...]:
        """Returns the parts of the path that it does not share with the working folder or the home folder."""
        shared = max((os.path.commonpath([path, base]) for base in (self.cwd, self.home)), key=len)
        return Path(path).relative_to(shared).parts


def _is_hidden(parts: tuple[str, ...]) -> bool:
    return any(part.startswith(".") for part in parts)
