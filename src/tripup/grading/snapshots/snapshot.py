"""Lists a baseline's writes in the form in which they are approved."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from msgspec.structs import replace

from tripup.core.calls import Effect, History
from tripup.core.naming import is_lookup, name_words
from tripup.core.operations import inline_values, without_envelope
from tripup.core.targets import without_ids
from tripup.core.values import PATH_FIELD, canonical, field_name, json_or_text, leaves
from tripup.core.writes import VARIES, SnapshotWrite
from tripup.grading.snapshots.end_state import end_state_writes
from tripup.grading.snapshots.prose import ModelProse, nested_leaves
from tripup.grading.snapshots.values import Normalizer

DATE = re.compile(r"(?<!\d)\d{4}-\d\d-\d\d(?!\d)")
ID_TOKEN = re.compile(r"\w(?:[\w.-]*\w)?")
_ID_WORDS = {"id", "ids", "uuid", "guid", "sid", "key", "number", "ref", "reference", "sha", "ts"}
_EVENT_DATA = re.compile(r"^data: ?(.*)", re.MULTILINE)


class AnsweredWrite(NamedTuple):
    """A write, with the text of the reply that it got and the day on which it was made."""

    effect: Effect
    reply: str
    day: str


def answered_writes(history: History, day: str) -> list[AnsweredWrite]:
    """Returns the writes that stand at the end of a run. A function tool that is only presumed to write is left out."""
    calls = ((effect, history.calls[effect.step - 1]) for effect in history.standing_effects)
    return [AnsweredWrite(effect, call.result or "", day) for effect, call in calls if not is_lookup(call)]


@dataclass(frozen=True)
class SnapshotRules:
    """What is known of a scenario that bears on how its writes are listed."""

    mask: Callable[[str], str]  # puts marks in place of secrets, today's date, the working folder and loopback ports
    volatile_fields: Mapping[str, list[str]]  # by target: the arguments that differ in each run
    databases: Collection[str]  # the variables that name a database server
    today: str


def writes_of(made: Iterable[AnsweredWrite], history: History, rules: SnapshotRules) -> list[SnapshotWrite]:
    """Returns these writes and then the run's end state, with marks in place of what may differ between runs."""
    normalizer = Normalizer(rules.mask, ModelProse())
    new_ids: dict[str, str] = {}
    writes = []
    steps_read = 0
    for effect, reply, day in made:
        normalizer.prose.read(history.calls[steps_read : effect.step])  # what the model says later is in no write
        steps_read = max(steps_read, effect.step)
        writes.append(_annotated(_call(effect, normalizer, rules), new_ids, day))
        sent = _tokens([effect.target, effect.arguments])
        new_ids |= {token: without_ids(effect.target) for token in _ids_in(reply) if token not in sent}
    if not history.changes:
        return writes
    normalizer.prose.read(history.calls[steps_read:])
    for write in end_state_writes(history.changes, normalizer, rules.databases):
        writes.append(_annotated(write, new_ids, rules.today))
    return writes


def _call(effect: Effect, normalizer: Normalizer, rules: SnapshotRules) -> SnapshotWrite:
    scope = without_ids(effect.target)
    varying = rules.volatile_fields.get(scope, [])
    target = scope.replace("*", VARIES) if PATH_FIELD in varying else rules.mask(effect.target)
    arguments = without_envelope(effect.arguments)
    inline = dict(inline_values(arguments))  # a GraphQL mutation that a model wrote passes for prose
    if inline and "query" not in varying:
        arguments = arguments | inline
    return SnapshotWrite(target, normalizer.values(arguments, varying))


def _annotated(write: SnapshotWrite, new_ids: Mapping[str, str], day: str) -> SnapshotWrite:
    """Returns the write with the new ids that it uses, and with its day if it holds a date."""
    content = [write.target, write.values]
    used = {token: new_ids[token] for token in sorted(_tokens(content) & new_ids.keys())}
    return replace(write, new_ids=used, day=day if DATE.search(canonical(content)) else "")


def _tokens(value: Any) -> set[str]:
    return {token for _, leaf in leaves(value) for token in ID_TOKEN.findall(str(leaf))}


def _ids_in(reply: str) -> Iterator[str]:
    """Yields the ids in a write's reply. A service gives out other ones each time that the write is really made."""
    for text in _EVENT_DATA.findall(reply) or [reply]:
        for path, value in nested_leaves(without_envelope(json_or_text(text))):
            name = field_name(path)
            if name in ("", "text", "result"):  # plain text, such as "Created account A-17"
                yield from (token for token in ID_TOKEN.findall(str(value)) if re.search(r"^[^\W\d].*\d", token))
            elif _ID_WORDS.intersection(name_words(name)[-1:]):
                yield str(value)
