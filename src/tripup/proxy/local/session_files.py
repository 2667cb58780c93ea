"""Tells which of the files that a run wrote hold the agent's conversation."""

import contextlib
import os
from collections.abc import Callable
from functools import cached_property

from tripup.core.calls import KEPT, REMOVED, History
from tripup.core.text import letters_and_digits
from tripup.sandbox import sqlite
from tripup.sandbox.places import Places

_MOST_READ = 1 << 22  # bytes of one file
_SHORTEST_ID = 6  # characters; a shorter one may stand in any file
_SHORTEST_TEXT = 12  # letters
_COMPARED = 40  # letters of a text


class SessionFiles:
    """The files of a run that is over. `find` returns where the content of a path now is."""

    def __init__(self, history: History, places: Places, find: Callable[[str], str | None]) -> None:
        self._history = history
        self._places = places
        self._find = find
        self._kinds: dict[str, str] = {}

    def is_gone(self, path: str) -> bool:
        """Returns whether a file that the run wrote is no longer there."""
        source = self._find(path)
        return source is not None and not os.path.isfile(source)

    def is_database(self, path: str) -> bool:
        """Returns whether a file has become a SQLite database."""
        return sqlite.is_database(self._find(path))

    def kind(self, path: str) -> str:
        """Returns KEPT or REMOVED for a session file, and "" for any other. One that is gone is known by its name."""
        if path not in self._kinds:
            self._kinds[path] = self._kind(path)
        return self._kinds[path]

    def _kind(self, path: str) -> str:
        if self._places.is_log_or_cache(path):
            return ""
        if self.is_gone(path):
            return REMOVED if self._places.is_named_as_session(path) else ""
        content = self._letters_in(path) + self._letters_in(f"{path}-wal")
        return KEPT if any(mark in content for mark in self._marks) else ""

    def _letters_in(self, path: str) -> str:
        with contextlib.suppress(OSError), open(self._find(path) or "", "rb") as file:
            return letters_and_digits(file.read(_MOST_READ).decode(errors="replace"))
        return ""

    @cached_property
    def _marks(self) -> set[str]:
        """What only a saved conversation is likely to hold: the task, a reply's text, or the id of a tool call."""
        replies = [call.reply for call in self._history.model_calls if call.reply]
        ids = [letters_and_digits(tool.id) for reply in replies for tool in reply.tool_calls]
        requests = [call.request for call in self._history.model_calls[:1] if call.request]
        asked = [message.text for request in requests for message in request.messages[-1:]]
        texts = map(letters_and_digits, (self._history.task, *asked, *(reply.text for reply in replies)))
        marks = {text[:_COMPARED] for text in texts if len(text) >= _SHORTEST_TEXT}
        return marks | {one for one in ids if len(one) >= _SHORTEST_ID}
