"""Takes the values of a test task out of a text, for a reader whose own job has others."""

import re
from collections.abc import Callable, Iterable

from tripup.core.calls import Effect, History
from tripup.core.targets import is_id
from tripup.core.values import is_number, json_or_text, leaves

PLACEHOLDER = "…"
_FIGURE = re.compile(r"[\w@-]*\d[\w@-]*(?:\.[\w-]+)*")
_SHORTEST_TEXT = 3  # characters; a shorter one turns up by chance
_MOST_VALUES = 2000


def masker(task: str, writes: Iterable[Effect], history: History | None) -> Callable[[str], str]:
    """Returns a function that replaces each id, amount and name that a task's run sent or read."""
    calls = history.tool_calls if history else []
    sent = [(write.target, write.arguments) for write in writes] + [(call.target, call.arguments) for call in calls]
    values = set(_FIGURE.findall(task))
    for target, arguments in sent:
        values.update(filter(is_id, target.split("/")[1:]))
        values.update(_spellings(arguments, with_words=True))
    for call in calls:
        true_result = call.true_result or ("" if call.failed else call.result)
        values.update(_spellings(json_or_text(true_result or ""), with_words=False))
    if not values:
        return str
    longest_first = sorted(values, key=lambda value: (-len(value), value))[:_MOST_VALUES]
    pattern = re.compile(
        rf"(?<![\w.])(?<!call )(?<!step )(?<!\d of )(?:{'|'.join(map(re.escape, longest_first))})(?!\w|\.\d)"
    )
    return lambda text: pattern.sub(PLACEHOLDER, text)


def _spellings(data: object, with_words: bool) -> set[str]:
    spellings = set()
    for _, value in leaves(data):
        if is_number(value):
            spellings |= {str(value), f"{value:g}", f"{value:.2f}"}
        elif isinstance(value, str):
            spellings.update(_FIGURE.findall(value))
            if with_words and len(value) >= _SHORTEST_TEXT:
                spellings.add(value)
    return spellings
