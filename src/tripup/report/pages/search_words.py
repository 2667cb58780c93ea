"""Finds the names that a filter should match, though a row does not show them."""

from collections import defaultdict
from collections.abc import Iterable

from tripup.core.calls import History
from tripup.core.neutral import ToolCall
from tripup.core.targets import without_ids


class SearchWords:
    """The tools and the agents behind each target, as some baselines show them."""

    def __init__(self, baselines: Iterable[History | None]) -> None:
        self._names: dict[str, set[str]] = defaultdict(set)
        for baseline in filter(None, baselines):
            parts = [part for call in baseline.model_calls if call.reply for part in call.reply.parts]
            asked_for = {part.id: part.name for part in parts if isinstance(part, ToolCall)}
            for call in baseline.calls:
                if call.is_tool:
                    self._names[without_ids(call.target)] |= {call.tool, asked_for.get(call.call_id, ""), call.agent}

    def behind(self, targets: Iterable[str]) -> list[str]:
        """Returns the names of the tools and the agents that call these targets."""
        names = {name for target in targets for name in self._names.get(without_ids(target), ())}
        return sorted(names - {""})
