"""Puts one write into the JSON reply to a read, or takes it out, where the reply's own shape shows how.

It knows three effects of a write: it adds members to a list, removes them, or sets the fields of a record.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tripup.core.idempotence import is_idempotent
from tripup.core.naming import name_words
from tripup.core.reads import created_ids, has_stale_sum, is_id_field, own_id
from tripup.core.targets import is_id, target_name
from tripup.core.values import IDEMPOTENCY_FIELD, dump_like, field_name, is_number, json_or_text, leaves

_ADDING = {"add", "append", "assign", "attach", "create", "grant", "insert", "invite", "join", "link", "subscribe"}
_REMOVING = {"delete", "detach", "leave", "remove", "revoke", "unassign", "unlink", "unsubscribe"}
_SETTING = {"change", "edit", "modify", "set", "update"}
_DIRECTIONS = {"to", "from"}
_COUNTING = {"count", "total", "size", "length", "num", "number", "n"}
_PAGING = {"limit", "per_page", "page_size", "max_results"}  # arguments of a read that leave out no kind of record


def _nouns(name: str) -> set[str]:
    """Returns a name's words in the singular: `group` for both `groups` and `group_ids`."""
    singular = {word.removesuffix("s").removesuffix("ie").removesuffix("y") for word in name_words(name)}
    return singular - {"id", "uuid", ""}


def _segments(target: str) -> list[str]:
    return [segment for segment in target.split("/")[1:] if segment]


def _values(target: str, arguments: Any) -> set[str]:
    """Returns all that a call names, in its path and its arguments."""
    return {*_segments(target), *(str(value) for _, value in leaves(arguments))}


@dataclass
class Write:
    """A write, with what its target and arguments say of its effect."""

    target: str
    arguments: Any
    reply: str = ""

    @cached_property
    def created(self) -> set[str]:
        """The ids of what it created."""
        return created_ids(self.reply, self.target, self.arguments)

    @cached_property
    def values(self) -> set[str]:
        """All that it names."""
        return _values(self.target, self.arguments)

    @cached_property
    def fields(self) -> dict[str, Any]:
        """Its named arguments, without an idempotency key."""
        if not isinstance(self.arguments, dict):
            return {}
        return {name: value for name, value in self.arguments.items() if not IDEMPOTENCY_FIELD.search(name)}

    @cached_property
    def record_ids(self) -> set[str]:
        """The ids that may name the record whose fields it sets."""
        if self.is_http:
            return set(_segments(self.target)[-1:])
        return {str(value) for name, value in self.fields.items() if is_id_field(name)}

    @property
    def is_http(self) -> bool:
        """Whether it is an HTTP request, as against the call of a tool."""
        return self.target.startswith("http:")

    @cached_property
    def _words(self) -> set[str]:
        return set(name_words(target_name(self.target)))

    @property
    def adds(self) -> bool:
        """Whether it may add members to a list."""
        if self.is_http:
            return self.target.startswith(("http:POST ", "http:PUT "))
        if self.removes:
            return False
        return bool(self._words & _ADDING) or (bool(self.created) and not self.sets)

    @property
    def removes(self) -> bool:
        """Whether it may remove members from a list."""
        if self.is_http:
            return self.target.startswith("http:DELETE ")
        return bool(self._words & _REMOVING)

    @property
    def sets(self) -> bool:
        """Whether it may set the fields of a record."""
        if self.is_http:
            return is_idempotent(self.target, self.arguments) and not self.removes
        return bool(self._words & _SETTING)

    @cached_property
    def member_in_path(self) -> str:
        """The last segment of a PUT's or DELETE's path, which names the member."""
        segments = _segments(self.target)
        if self.target.startswith(("http:PUT ", "http:DELETE ")) and len(segments) > 1:
            return segments[-1]
        return ""

    @cached_property
    def _list_path(self) -> list[str]:
        segments = _segments(self.target)
        return segments[:-1] if self.member_in_path else segments

    @cached_property
    def owners(self) -> set[str]:
        """The ids in its path of the records that hold the list."""
        return set(filter(is_id, self._list_path))

    @cached_property
    def list_nouns(self) -> set[str]:
        """The words by which the list that it changes may be named."""
        if self.is_http:
            return _nouns("".join(self._list_path[-1:]))
        nouns = _nouns(target_name(self.target)) - _ADDING - _REMOVING - _DIRECTIONS
        if self._words & _DIRECTIONS:  # `add_to_group` changes both a user's groups and a group's members
            nouns |= {"member", *_nouns(" ".join(self.fields))}
        return nouns


@dataclass
class _Place:
    """A list in a reply, with the object that holds it."""

    holder: dict[str, Any]
    name: str
    members: list[Any]


class EditableReply:
    """The reply to one read. Each edit returns whether it could be made exactly; if not, the reply is of no use."""

    def __init__(self, text: str, read: tuple[str, Any], is_state_known: bool = True) -> None:
        """Without `is_state_known`, the reply may or may not show a write already, so a bare count cannot be edited."""
        self._original = text
        self._root = {"": json_or_text(text)}  # wrapped, so that a bare list or number has a holder too
        self._target, self._arguments = read
        self._asked_for = _values(*read)
        self._is_state_known = is_state_known
        self._samples: dict[int, Any] = {}  # a member that was taken out of each list, to show the shape of the rest

    @property
    def text(self) -> str:
        """The reply as edited so far."""
        return dump_like(self._original, self._root[""])

    def apply(self, write: Write) -> bool:
        """Edits the reply as if this write had been made."""
        if write.sets and self._set_fields(write):
            return True
        return (write.adds or write.removes) and self._change_members(write, add=write.adds)

    def undo(self, write: Write) -> bool:
        """Edits the reply as if this write had not been made. Fields that it set cannot be known, and fail."""
        if write.sets and write.fields and self._records_set_by(write):
            return False
        return (write.adds or write.removes) and self._change_members(write, add=write.removes)

    def has_members_of(self, write: Write) -> bool:
        """Returns whether the reply already lists what the write adds."""
        place = self._place_of(write)
        if place is None or not write.adds:
            return False
        keys = self._member_keys(write, place)
        return bool(keys) and all(_find(place.members, key) is not None for key in keys)

    def _records_set_by(self, write: Write) -> list[dict[str, Any]]:
        return [record for record, _ in _objects(self._root) if own_id(record) in write.record_ids]

    def _set_fields(self, write: Write) -> bool:
        filters = {field_name(path) for path, _ in leaves(self._arguments)}
        is_set = False
        for record in self._records_set_by(write):
            changes = {name: value for name, value in write.fields.items() if str(value) != own_id(record)}
            shown = {name: value for name, value in changes.items() if name in record}
            is_merged = any(isinstance(value, dict) for value in shown.values())  # or replaced: services differ
            if not shown or is_merged or filters & shown.keys():
                return False
            record.update(shown)
            is_set = True
        return is_set

    def _holders(self, write: Write) -> Iterator[dict[str, Any]]:
        """Yields the objects of the reply that belong to the record whose list the write changes."""
        for holder, ids in _objects(self._root):
            if ids <= write.values | self._asked_for and write.owners <= ids | self._asked_for:
                yield holder

    def _reads_the_list(self, write: Write) -> bool:
        """Returns whether the read is of the very list that the write changes, as against the record that holds it."""
        names = _segments(self._target) or [target_name(self._target)]
        if _nouns(names[-1]) <= _COUNTING:
            names = names[:-1]
        if not names or is_id(names[-1]):
            return False
        is_of_one = not write.is_http and "get" in name_words(names[-1]) and not names[-1].endswith("s")
        return not is_of_one and bool(_nouns(names[-1]) & write.list_nouns)

    def _place_of(self, write: Write) -> _Place | None:
        """Returns the one list that the write changes, or None if there is no such list or there are several."""
        places = []
        for holder in self._holders(write):
            places += [_Place(holder, name, value) for name, value in holder.items() if isinstance(value, list)]
        named = [place for place in places if _nouns(place.name) & write.list_nouns]
        if not named and self._reads_the_list(write):
            named = places
        return named[0] if len(named) == 1 else None

    def _passes_filters(self, write: Write) -> bool:
        """Returns whether the read asks for nothing that the write's member is not known to have."""
        known = write.values | _values("", json_or_text(write.reply))
        filters = [value for path, value in leaves(self._arguments) if field_name(path) not in _PAGING]
        return all(value in (None, "") or str(value) in known for value in filters)

    def _member_keys(self, write: Write, place: _Place | None) -> list[Any]:
        """Returns the id or the value by which each of the write's members is known in the list."""
        if write.member_in_path:
            return [write.member_in_path]
        sent = [(path, value) for path, value in leaves(write.fields) if str(value) not in self._asked_for]
        nouns = _nouns(place.name) if place else set()
        named = [value for path, value in sent if _nouns(field_name(path)) & (nouns or write.list_nouns)]
        if place and named and (not write.created or any(_find(place.members, key) is not None for key in named)):
            return named
        if write.created:
            return sorted(write.created)[:1]
        if named:
            return named
        return [value for _, value in sent] if len(sent) == 1 else []

    def _change_members(self, write: Write, add: bool) -> bool:
        if has_stale_sum(self._root, write.arguments) or not self._passes_filters(write):
            return False
        place = self._place_of(write)
        keys = self._member_keys(write, place)
        if place is None:
            step = max(1, len(keys))
            return self._is_state_known and self._change_count(write, step if add else -step)
        old_length = len(place.members)
        change = self._add_member if add else self._remove_member
        if not keys or not all(change(place, key, write) for key in keys):
            return False
        for name in _counts_of(place, old_length):
            place.holder[name] += len(place.members) - old_length
        return True

    def _remove_member(self, place: _Place, key: Any, write: Write) -> bool:
        index = _find(place.members, key)
        if index is None:
            return not self._is_state_known
        self._samples[id(place.members)] = place.members.pop(index)
        return True

    def _add_member(self, place: _Place, key: Any, write: Write) -> bool:
        if _find(place.members, key) is not None:
            return not self._is_state_known  # whether a service keeps a second copy cannot be known
        sample = next(iter(place.members), self._samples.get(id(place.members)))
        member = _new_member(sample, key, write)
        if member is not None:
            place.members.append(member)
        return member is not None

    def _change_count(self, write: Write, step: int) -> bool:
        """Changes the one number in the reply that counts the members of the write's list."""
        reads_the_list = self._reads_the_list(write)
        is_named_count = bool(_nouns(target_name(self._target)) & _COUNTING)
        counts = []
        for holder in self._holders(write):
            for name, value in holder.items():
                nouns = _nouns(name)
                is_own = nouns & _COUNTING and nouns & write.list_nouns
                is_only = reads_the_list and nouns <= _COUNTING and ("count" in nouns or is_named_count)
                if type(value) is int and (is_own or is_only) and value + step >= 0:
                    counts.append((holder, name))
        if len(counts) != 1:
            return False
        holder, name = counts[0]
        holder[name] += step
        return True


def _objects(value: Any, ids: frozenset[str] = frozenset()) -> Iterator[tuple[dict[str, Any], frozenset[str]]]:
    """Yields each object in a JSON value, with its own id and those of the objects that it is in."""
    children = []
    if isinstance(value, dict):
        own = own_id(value)
        if own is not None:
            ids |= {own}
        yield value, ids
        children = list(value.values())
    elif isinstance(value, list):
        children = value
    for child in children:
        yield from _objects(child, ids)


def _find(members: list[Any], key: Any) -> int | None:
    """Returns the index of the last member that is this value, or that has it as an id or a name."""
    for index in reversed(range(len(members))):
        member = members[index]
        names = [member]
        if isinstance(member, dict):
            names = [value for name, value in member.items() if is_id_field(name) or name in ("name", "text", "email")]
        if str(key) in map(str, names):
            return index
    return None


def _new_member(sample: Any, key: Any, write: Write) -> Any:
    """Returns the write's member in the shape of `sample`, or None if the write does not give all its fields."""
    record = json_or_text(write.reply)
    if not (isinstance(record, dict) and write.created):
        record = {}
    if sample is None:
        return record or key
    if not isinstance(sample, dict):
        return key
    known = {"id": key, **write.fields, **record}
    if not sample.keys() <= known.keys():
        return None
    return {name: known[name] for name in sample}


def _counts_of(place: _Place, length: int) -> list[str]:
    """Returns the fields beside a list that count its members, given the length that it had."""
    names = []
    for name, value in place.holder.items():
        nouns = _nouns(name)
        if not (nouns & _COUNTING and is_number(value)):
            continue
        is_own = bool(nouns & _nouns(place.name)) and "count" in nouns
        if is_own or (value == length and nouns <= _COUNTING | _nouns(place.name)):
            names.append(name)
    return names
