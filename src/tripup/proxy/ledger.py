"""The writes that committed in one run of the agent."""

from collections.abc import Iterable, Mapping
from typing import Any

from tripup.core.calls import Call, Effect
from tripup.core.targets import fits, is_id
from tripup.core.values import leaves
from tripup.store.recording.identity import Lines
from tripup.store.recording.store import write_line


def _ids(*values: Any) -> set[str]:
    """Returns the words in these values that look like ids."""
    text = " ".join(str(leaf) for _, leaf in leaves(list(values)))
    words = (word.strip('"{}[],:') for word in text.replace("/", " ").split())
    return {word for word in words if is_id(word)}


class Ledger:
    """The writes that committed, in order, with repeats left out and undone ones marked."""

    def __init__(self, undo: Mapping[str, str] = {}, idempotent: Iterable[str] = ()) -> None:
        """`undo` gives, for the pattern of a write, the pattern of the write that cancels it.

        `idempotent` holds the patterns of the writes whose repeat with equal arguments changes nothing.
        """
        self.effects: list[Effect] = []
        self._undo = undo
        self._idempotent = list(idempotent)
        self._lines: dict[int, str] = {}  # by step
        self._calls: dict[int, Call] = {}  # by step
        self._keys: dict[tuple[str, str], int] = {}  # the first step of each scope and idempotency key
        self._latest: dict[str, int] = {}  # the last step of each target

    @property
    def lines(self) -> Lines:
        """The writes, each as the line that a recording stores for it."""
        return tuple(self._lines.values())

    @property
    def writes(self) -> list[tuple[str, Call]]:
        """Each line, with the call that made it."""
        return [(line, self._calls[step]) for step, line in self._lines.items()]

    def first_with_key(self, scope: str, key: str) -> Call | None:
        """Returns the committed write that first used this idempotency key."""
        return self._calls.get(self._keys.get((scope, key), 0))

    def commit(self, call: Call, arguments: Any, scope: str = "", key: str = "", idempotent: bool = False) -> None:
        """Enters a write. A repeat under the same idempotency key, or of an idempotent write, is no new effect."""
        call.committed = True
        line = write_line(call.target, arguments)
        if self.first_with_key(scope, key) or (idempotent and self._is_latest(call.target, line)):
            return
        if _fits_any(self._idempotent, call) and self._still_stands(line):
            return
        if key:
            self._keys[scope, key] = call.step
        self._lines[call.step] = line
        self._calls[call.step] = call
        self._latest[call.target] = call.step
        effect = Effect(call.target, arguments, call.step, call.tool, keyed=bool(key))
        undone = self._undone_by(call)
        if undone:
            undone.undone = effect.undone = True
            self._keys = {key: step for key, step in self._keys.items() if step != undone.step}
        self.effects.append(effect)

    def take_back(self, call: Call) -> None:
        """Removes a write that a fault declares never to have happened."""
        call.committed = False
        if self._lines.pop(call.step, None):
            del self._calls[call.step]
            self.effects = [effect for effect in self.effects if effect.step != call.step]

    def _is_latest(self, target: str, line: str) -> bool:
        return self._lines.get(self._latest.get(target, 0)) == line

    def _still_stands(self, line: str) -> bool:
        """Returns whether this very write was made, and nothing since has undone it or may have deleted it."""
        for effect in reversed(self.effects):
            if self._lines[effect.step] == line:
                return not effect.undone
            if effect.target.startswith("http:DELETE "):
                return False
        return False

    def _undone_by(self, call: Call) -> Effect | None:
        """Returns the latest write that this one undoes; one that shares an id with it, if any does."""
        patterns = [write for write, undo in self._undo.items() if _fits_call(undo, call)]
        if not patterns:
            return None
        in_force = [effect for effect in reversed(self.effects) if not effect.undone]
        writes = [effect for effect in in_force if _fits_any(patterns, self._calls[effect.step])]
        named = _ids(call.target, call.arguments)

        def shared_ids(effect: Effect) -> int:
            write = self._calls[effect.step]
            return len(named & _ids(write.target, write.arguments, write.true_result or write.result))

        return max(writes, key=shared_ids, default=None)


def _fits_any(patterns: list[str], call: Call) -> bool:
    return any(_fits_call(pattern, call) for pattern in patterns)


def _fits_call(pattern: str, call: Call) -> bool:
    """Returns whether a pattern names the call, or the function tool that made it."""
    return fits(pattern, call.target) or (bool(call.tool) and fits(pattern, f"tool:{call.tool}"))
