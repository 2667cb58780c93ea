"""Pairs a baseline's writes with the approved ones, and lists those that changed, were added or are missing."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import date, timedelta
from functools import cached_property
from itertools import islice
from typing import Any

from tripup.core.operations import operation_of
from tripup.core.targets import is_id, target_name
from tripup.core.text import clip
from tripup.core.values import PATH_FIELD, canonical, comparable, leaves
from tripup.core.writes import BY_MODEL, VARIES, SnapshotWrite, WriteChange, WriteSnapshot
from tripup.grading.snapshots.prose import figures_of, is_prose
from tripup.grading.snapshots.snapshot import DATE, ID_TOKEN
from tripup.store.recording.secrets import HIDDEN

_MARK = re.compile("|".join(map(re.escape, (VARIES, BY_MODEL, HIDDEN))))
_POSITIONAL = {"params", "args", "arguments", "values", "row"}  # lists in which the order says what each item is
_ROW_VERBS = ("insert", "update", "delete")
_LONGEST_SIDE = 400  # characters
_MOST_CANDIDATES = 100  # for one write; parallel writes may come in any order, but not far out of it


@dataclass
class SnapshotComparison:
    """How a baseline's writes compare with the approved ones."""

    changes: list[WriteChange] = field(default_factory=list)
    not_compared: list[str] = field(default_factory=list)  # the files, branches and tables that could not be
    merged: list[SnapshotWrite] = field(
        default_factory=list
    )  # today's writes, each as it was approved if it is unchanged


def compare_snapshots(
    approved: WriteSnapshot, now: WriteSnapshot, may_be_done: Callable[[SnapshotWrite], bool] = lambda write: False
) -> SnapshotComparison:
    """Returns how the writes `now` differ from the approved ones. Their order does not count.

    `may_be_done` says of an approved write that the baseline started from a state that may already have held it.
    """
    result = SnapshotComparison()
    both_see_files = approved.sees_files and now.sees_files

    def is_seen(write: SnapshotWrite) -> bool:
        return both_see_files or write.kind in ("call", "database")

    result.not_compared = [write.target for write in (*approved.writes, *now.writes) if not is_seen(write)]
    old = [_Compared(write) for write in approved.writes if is_seen(write)]
    new = [_Compared(write) for write in now.writes if is_seen(write)]
    unchanged = _pair_equals(old, new)
    left = dict.fromkeys(old)
    for item in unchanged.values():
        del left[item]
    for item in new:
        if item not in unchanged:
            _pair_nearest(item, left, may_be_done, result)
    for item in left:
        if may_be_done(item.write):
            result.not_compared.append(item.write.target)
        else:
            result.changes.append(WriteChange("missing", item.name, approved=item.describe()))

    as_approved = {id(item.write): match.write for item, match in unchanged.items()}
    result.merged = [as_approved.get(id(write), write) for write in now.writes]
    result.not_compared = list(dict.fromkeys(result.not_compared))
    return result


class _Compared:
    """A write with its values flattened."""

    def __init__(self, write: SnapshotWrite) -> None:
        self.write = write
        self.name = target_name(write.target) if write.kind == "call" else f"{_noun(write)} {write.target}"
        self.fields: dict[str, Any] = {PATH_FIELD: write.target}
        if write.kind != "file":
            flat = leaves(_in_order(write.values))
            self.fields |= {path: value for path, value in flat if value is not None}

    @cached_property
    def group(self) -> tuple[str, str]:
        """What two writes must share for one to be taken as the other, changed."""
        write = self.write
        if write.kind == "file":
            return write.kind, ""
        if write.kind != "call":
            return write.kind, next((verb for verb in _ROW_VERBS if verb in _as_dict(write.values)), "")
        return write.target.partition("/")[0], operation_of(write.values)

    @cached_property
    def place(self) -> str:
        """The target, with a mark in place of each id in its path."""
        if self.write.kind != "call":
            return self.write.target
        first, *segments = self.write.target.split("/")
        return "/".join([first, *(VARIES if is_id(segment) else segment for segment in segments)])

    def lines(self, side: str) -> list[str]:
        """Returns the lines that a file `adds` or `removes`."""
        lines = _as_dict(self.write.values).get(side, [])
        return list(map(str, lines)) if isinstance(lines, list) else [str(lines)]

    def describe(self, paths: list[str] | None = None) -> str:
        """Returns these fields, or all the values, in one line."""
        if paths is None:
            return clip(canonical(self.write.values or {}).replace('":', '": ').replace(',"', ', "'), _LONGEST_SIDE)
        return clip(", ".join(map(self._describe_field, paths)), _LONGEST_SIDE)

    def _describe_field(self, path: str) -> str:
        if path == PATH_FIELD:
            return self.name
        if path not in self.fields:
            return f"no {path or 'body'}"
        return f"{path or 'body'} = {canonical(self.fields[path])}"


def _noun(write: SnapshotWrite) -> str:
    return {"file": "the file", "commit": "the branch"}.get(write.kind, "the table")


def _as_dict(values: Any) -> dict[str, Any]:
    return values if isinstance(values, dict) else {}


def _in_order(value: Any, name: str = "") -> Any:
    """Returns a JSON value with its lists sorted, since a model or a set may give their items in any order."""
    if isinstance(value, dict):
        return {key: _in_order(inner, key) for key, inner in value.items()}
    if not isinstance(value, list):
        return value
    items = [_in_order(inner, "row") for inner in value]  # a list in a list is a row
    if name in _POSITIONAL:
        return items
    return sorted(items, key=_sort_key)


def _sort_key(item: Any) -> str:
    return canonical(sorted((path, str(comparable(leaf))) for path, leaf in leaves(item) if not is_prose(path, leaf)))


def _pair_equals(old: list[_Compared], new: list[_Compared]) -> dict[_Compared, _Compared]:
    """Returns, for each of today's writes that has not changed, the approved one."""
    identical: dict[str, list[_Compared]] = defaultdict(list)
    for item in old:
        identical[canonical(item.write)].append(item)
    pairs = {}
    for item in new:
        same = identical[canonical(item.write)]
        if same:
            pairs[item] = same.pop()
    taken = set(pairs.values())
    left = [item for item in old if item not in taken]
    for item in new:
        if item in pairs:
            continue
        match = next((other for other in _candidates(item, left) if not _difference(other, item)), None)
        if match:
            pairs[item] = match
            left.remove(match)
    return pairs


def _pair_nearest(
    item: _Compared,
    left: dict[_Compared, None],
    may_be_done: Callable[[SnapshotWrite], bool],
    result: SnapshotComparison,
) -> None:
    """Adds a write that equals no approved one to the result, and takes out of `left` the one that it replaces."""
    alike = list(_candidates(item, left))
    if not alike:
        result.changes.append(WriteChange("added", item.name, now=item.describe()))
        return
    nearest = min(alike, key=lambda other: len(_differing_fields(other, item)))
    del left[nearest]
    approved, now = _difference(nearest, item) or ("", "")
    if item.write.kind == "file" and not now and may_be_done(nearest.write):
        result.not_compared.append(nearest.write.target)
    else:
        result.changes.append(WriteChange("changed", item.name, approved or "no such line", now or "no such line"))


def _candidates(item: _Compared, approved: Iterable[_Compared]) -> Iterator[_Compared]:
    """Returns the first of the approved writes that this one may be, changed or not."""
    return islice((other for other in approved if _is_alike(other, item)), _MOST_CANDIDATES)


def _is_alike(old: _Compared, new: _Compared) -> bool:
    if old.group != new.group:
        return False
    return _same_text(old.place, new.place) or _same_value(PATH_FIELD, old, new)


def _difference(old: _Compared, new: _Compared) -> tuple[str, str] | None:
    """Returns what only the approved write has and what only today's has, or None if they are the same."""
    if new.write.kind == "file":
        return _file_difference(old, new)
    paths = _differing_fields(old, new)
    if not paths:
        return None
    return old.describe(paths), new.describe(paths)


def _differing_fields(old: _Compared, new: _Compared) -> list[str]:
    differing = [path for path in old.fields | new.fields if not _same_value(path, old, new)]
    if new.write.kind == "call":
        return differing
    return [path for path in differing if not _moved_alike(path, differing)]


def _moved_alike(path: str, differing: list[str]) -> bool:
    """Returns whether the path is of a column that moved by the approved step, or to the approved number."""
    column, _, half = path.rpartition(".")
    is_a_half = column.startswith("set.") and half in ("to", "by")
    return is_a_half and not (f"{column}.to" in differing and f"{column}.by" in differing)


def _same_value(path: str, old: _Compared, new: _Compared) -> bool:
    """Returns whether two writes agree in one field, which either may lack."""
    one = old.fields.get(path)
    other = new.fields.get(path)
    if one is None or other is None:
        value = other if one is None else one
        return value in (VARIES, BY_MODEL) or (is_prose(path, value) and not figures_of(str(value)))
    if comparable(one) == comparable(other) and isinstance(one, bool) == isinstance(other, bool):
        return True
    for ours, theirs in _spellings(str(one), str(other), old.write, new.write):
        if _same_text(ours, theirs):
            return True
        if _are_sentences(path, one, other) and _same_figures(ours, theirs):
            return True
    return False


def _spellings(one: str, other: str, old: SnapshotWrite, new: SnapshotWrite) -> Iterator[tuple[str, str]]:
    """Yields two values as they are, and then without the ids that a service gave out and the days that have passed."""
    for dated in dict.fromkeys([one, _moved_on(one, old.day, new.day)]):
        yield dated, other
        if old.new_ids and new.new_ids:
            yield _by_origin(dated, old.new_ids), _by_origin(other, new.new_ids)


def _by_origin(text: str, new_ids: dict[str, str]) -> str:
    return ID_TOKEN.sub(lambda found: new_ids.get(found[0], found[0]), text)


def _moved_on(text: str, then: str, today: str) -> str:
    """Returns the text with its dates as far from `today` as they were from `then`, as a due date would be."""
    try:
        passed: timedelta = date.fromisoformat(today) - date.fromisoformat(then)
        return DATE.sub(lambda found: (date.fromisoformat(found[0]) + passed).isoformat(), text)
    except (ValueError, OverflowError):  # either has no day, or it only looks like a date
        return text


def _are_sentences(path: str, *values: Any) -> bool:
    """Returns whether the values are all prose. One word that the code wrote, such as a reason, is a choice."""
    return path != PATH_FIELD and all(is_prose(path, value) and len(value.split()) > 1 for value in values)


def _same_figures(one: str, other: str) -> bool:
    return list(map(comparable, figures_of(one))) == list(map(comparable, figures_of(other)))


def _same_text(one: str, other: str) -> bool:
    """Returns whether two texts are equal, where a mark in either stands for any text."""
    return one == other or _fits(one, other) or _fits(other, one)


def _fits(pattern: str, text: str) -> bool:
    first, *rest = _MARK.split(pattern)
    if not rest or not text.startswith(first):
        return False
    *middle, last = rest
    at = len(first)
    for piece in middle:
        at = text.find(piece, at)
        if at < 0:
            return False
        at += len(piece)
    return text[at:].endswith(last)


def _file_difference(old: _Compared, new: _Compared) -> tuple[str, str] | None:
    """Compares two changes to one file by the lines that each adds and removes."""
    if _as_dict(old.write.values).get("deleted") != _as_dict(new.write.values).get("deleted"):
        return old.describe(), new.describe()
    if [VARIES] in (old.lines("adds"), new.lines("adds")):
        return None
    was_by_model = BY_MODEL in old.lines("adds")
    is_by_model = BY_MODEL in new.lines("adds")
    lost, gained = _unmatched_lines(old, new, "adds", "+")
    # A line of the code's may pass for the model's in the one run in which the model happens to say the same.
    if (was_by_model and not lost) or (is_by_model and not gained):
        return None
    if not (was_by_model or is_by_model):
        kept, removed = _unmatched_lines(old, new, "removes", "-")
        lost += kept
        gained += removed
    if not (lost or gained):
        return None
    return clip("; ".join(lost), _LONGEST_SIDE), clip("; ".join(gained), _LONGEST_SIDE)


def _unmatched_lines(old: _Compared, new: _Compared, side: str, sign: str) -> tuple[list[str], list[str]]:
    """Returns the lines of one side of a diff that only the approved change has, and those that only today's has."""
    lost = []
    gained = [line for line in new.lines(side) if line != BY_MODEL]
    for line in old.lines(side):
        if line in gained:
            gained.remove(line)
        elif line != BY_MODEL:
            lost.append(line)
    for line in list(lost):
        for other in gained:
            if any(_same_text(*pair) for pair in _spellings(line, other, old.write, new.write)):
                lost.remove(line)
                gained.remove(other)
                break
    return [sign + line for line in lost], [sign + line for line in gained]
