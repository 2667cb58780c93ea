"""Makes a recorded reply to a write fit the write that a trial made."""

import re
from typing import Any

from tripup.core.values import canonical, comparable, dump_like, field_name, is_number, json_or_text, leaves

_Change = tuple[str, Any, Any]  # an argument's name, its recorded value and its current value
_SHORTEST_ECHO = 3  # characters; a shorter value turns up by chance
_LARGEST_EXACT_FLOAT = 2**53


def _same_kind(old: Any, new: Any) -> Any:
    """Returns the new value as text if the reply spelt the old number so: "149.99" becomes "14.0"."""
    if isinstance(old, str) and is_number(new):
        return str(new)
    return new


def _replace_in_text(text: str, changes: list[_Change]) -> str:
    for _, old, new in changes:
        are_amounts = all(is_number(value) and abs(value) < _LARGEST_EXACT_FLOAT for value in (old, new))
        spellings = {}
        if are_amounts:
            spellings[f"{old:.2f}"] = f"{new:.2f}"
        spellings.setdefault(str(old), str(new))
        for before, after in spellings.items():
            if len(before) >= _SHORTEST_ECHO and before in text:
                text = re.sub(rf"(?<![\w.]){re.escape(before)}(?!\w|\.\d)", after.replace("\\", r"\\"), text)
                break
    return text


def _replace_in_json(value: Any, name: str, changes: list[_Change]) -> Any:
    if isinstance(value, dict):
        return {key: _replace_in_json(child, key, changes) for key, child in value.items()}
    if isinstance(value, list):
        return [_replace_in_json(child, name, changes) for child in value]
    echoed = [(field, new) for field, old, new in changes if comparable(old) == comparable(value)]
    by_name = [new for field, new in echoed if field == name]
    if by_name:
        return _same_kind(value, by_name[0])
    if echoed and len(str(value)) >= _SHORTEST_ECHO and not isinstance(value, bool):  # true turns up by chance too
        return _same_kind(value, echoed[0][1])
    if isinstance(value, str):
        return _replace_in_text(value, changes)
    return value


def update_echoed_arguments(reply: str, recorded: Any, current: Any) -> str:
    """Returns the reply with each argument that it echoes changed from its recorded value to its current one."""
    now = dict(leaves(current))
    changes = [
        (field_name(path), old, now[path])
        for path, old in leaves(recorded)
        if path in now and old is not None and now[path] != old
    ]
    if not changes:
        return reply
    data = json_or_text(reply)
    if not isinstance(data, dict | list):
        return _replace_in_text(reply, changes)
    carried = _replace_in_json(data, "", changes)
    if canonical(carried) == canonical(data):
        return reply
    return dump_like(reply, carried)
