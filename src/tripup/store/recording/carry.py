"""Makes a recorded reply to a write fit the write that a trial made."""

import re
from typing import Any

from tripup.core.values import canonical, comparable, dump_like, field_name, is_number, json_or_text, leaves


def _same_kind(old: Any, new: Any) -> Any:
    """The new value, spelt as the reply spelt the old one: "149.99" becomes "14.0"."""
    return str(new) if isinstance(old, str) and is_number(new) else new


def _in_text(text: str, changes: list[tuple[str, Any, Any]]) -> str:
    for _, old, new in changes:
        are_amounts = all(is_number(value) and abs(value) < 2**53 for value in (old, new))
        spellings = {f"{old:.2f}": f"{new:.2f}"} if are_amounts else {}
        spellings.setdefault(str(old), str(new))
        for before, after in spellings.items():
            if len(before) >= 3 and before in text:
                text = re.sub(rf"(?<![\w.]){re.escape(before)}(?!\w|\.\d)", after.replace("\\", r"\\"), text)
                break
    return text


def _carry(value: Any, name: str, changes: list[tuple[str, Any, Any]]) -> Any:
    if isinstance(value, dict):
        return {key: _carry(child, key, changes) for key, child in value.items()}
    if isinstance(value, list):
        return [_carry(child, name, changes) for child in value]
    echoed = [(field, new) for field, old, new in changes if comparable(old) == comparable(value)]
    by_name = [new for field, new in echoed if field == name]
    if by_name or (echoed and len(str(value)) >= 3 and not isinstance(value, bool)):  # 1 and true turn up by chance
        return _same_kind(value, by_name[0] if by_name else echoed[0][1])
    return _in_text(value, changes) if isinstance(value, str) else value


def carry(reply: str, recorded: Any, current: Any) -> str:
    """The reply, with each argument that it echoes changed as the request changed it."""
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
        return _in_text(reply, changes)
    carried = _carry(data, "", changes)
    return reply if canonical(carried) == canonical(data) else dump_like(reply, carried)
