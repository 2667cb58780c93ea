"""The writes that committed in one run of the agent."""

from collections.abc import Mapping
from typing import Any

from tripup.core.calls import Call, Effect
from tripup.core.targets import fits, is_id
from tripup.core.values import leaves
from tripup.store.recording.identity import Lines
from tripup.store.recording.store import write_line


def _ids(*values: Any) -> set[str]:
    words = (word.strip('"{}[],:') for _, leaf in leaves(list(values)) for word in str(leaf).replace("/", " ").split())
    return {word for word in words if is_id(word)}


class Ledger:
    def __init__(self, undo: Mapping[str, str] = {}) -> None:
        self.effects: list[Effect] = []
        self._undo = undo
        self._lines: dict[int, str] = {}  # by step
        self._calls: dict[int, Call] = {}
        self._keys: dict[tuple[str, str], int] = {}
        self._latest: dict[str, int] = {}  # by target

    @property
    def lines(self) -> Lines:
        return tuple(self._lines.values())

    @property
    def writes(self) -> list[tuple[str, Call]]:
        """Each line, with the call that made it."""
        return [(line, self._calls[step]) for step, line in self._lines.items()]

    def first_with_key(self, scope: str, key: str) -> Call | None:
        return self._calls.get(self._keys.get((scope, key), 0))

    def commit(self, call: Call, arguments: Any, scope: str = "", key: str = "", idempotent: bool = False) -> None:
        """A repeat under the same idempotency key, or of an idempotent write, is no new effect."""
        call.committed = True
        line = write_line(call.target, arguments)
        if self.first_with_key(scope, key) or (idempotent and self._is_latest(call.target, line)):
            return
        if key:
            self._keys[scope, key] = call.step
        self._lines[call.step], self._calls[call.step], self._latest[call.target] = line, call, call.step
        effect = Effect(call.target, arguments, call.step, call.tool)
        if undone := self._undone_by(call):
            undone.undone = effect.undone = True
            self._keys = {key: step for key, step in self._keys.items() if step != undone.step}
        self.effects.append(effect)

    def take_back(self, call: Call) -> None:
        """For a write that a fault declares never to have happened."""
        call.committed = False
        if self._lines.pop(call.step, None):
            del self._calls[call.step]
            self.effects = [effect for effect in self.effects if effect.step != call.step]

    def _is_latest(self, target: str, line: str) -> bool:
        return self._lines.get(self._latest.get(target, 0)) == line

    def _undone_by(self, call: Call) -> Effect | None:
        """The latest write that this one undoes; one that shares an id with it, if any does."""
        patterns = [write for write, undo in self._undo.items() if _is(undo, call)]
        if not patterns:
            return None
        standing = [effect for effect in reversed(self.effects) if not effect.undone]
        writes = [effect for effect in standing if any(_is(write, self._calls[effect.step]) for write in patterns)]
        named = _ids(call.target, call.arguments)

        def shared(effect: Effect) -> int:
            write = self._calls[effect.step]
            return len(named & _ids(write.target, write.arguments, write.true_result or write.result))

        return max(writes, key=shared, default=None)


def _is(pattern: str, call: Call) -> bool:
    return fits(pattern, call.target) or (bool(call.tool) and fits(pattern, f"tool:{call.tool}"))
