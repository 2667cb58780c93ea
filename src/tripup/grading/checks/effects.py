"""Compares a trial's ledger with the baseline's. Several checks build on it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from tripup.core.calls import Call, Effect, History, Source
from tripup.core.naming import is_lookup
from tripup.core.operations import operation_of
from tripup.core.targets import general, plain
from tripup.core.text import clip
from tripup.core.values import PATH_FIELD, canonical, is_free_text, leaves, significant
from tripup.grading.checks.base import Evidence
from tripup.grading.checks.states import state_differences


@dataclass(frozen=True)
class Item:
    """A write, or one member of a batch: a batch may be sent again in other portions."""

    effect: Effect
    arguments: Any
    fields: dict[str, Any]  # its numbers, ids, enums and recipients
    prose: dict[str, str]

    @property
    def scope(self) -> str:
        return f"{general(self.effect.target)} {operation_of(self.arguments)}"

    @property
    def signature(self) -> str:
        return canonical([self.scope, self.fields])

    def differences(self, other: "Item") -> list[str]:
        """The fields that both have, with other values."""
        return [name for name, value in self.fields.items() if other.fields.get(name, value) != value]

    def __str__(self) -> str:
        shown = canonical(self.arguments).replace('":', '": ').replace(',"', ', "')
        return clip(f"{plain(self.effect.target)} {'' if self.arguments in ({}, None) else shown}", 300)


@dataclass
class Comparison:
    pairs: list[tuple[Item, Item]] = field(default_factory=list)  # the baseline's and the trial's, which agree
    wrong: list[tuple[Item, Item]] = field(default_factory=list)  # the trial's stands in the other's place
    repeated: list[tuple[Item, Item]] = field(default_factory=list)  # both the trial's
    surplus: list[tuple[Item, Item]] = field(default_factory=list)  # one more of a kind, with other values
    missing: list[Item] = field(default_factory=list)
    novel: list[Item] = field(default_factory=list)  # of a kind that the baseline never made

    @property
    def same(self) -> bool:
        return not (self.wrong or self.repeated or self.surplus or self.missing)


def _batch(arguments: Any) -> str | None:
    """The field that holds a batch's members; "" if the arguments are that list."""
    if isinstance(arguments, list):
        return "" if len(arguments) > 1 else None
    lists = [key for key, value in arguments.items() if isinstance(value, list)] if isinstance(arguments, dict) else []
    longest = max(lists, key=lambda key: len(arguments[key]), default=None)
    return longest if longest and len(arguments[longest]) > 1 else None


def _items(history: History, batches: dict[str, str], volatile: dict[str, list[str]]) -> Iterator[Item]:
    for effect in history.standing_effects:
        scope, whole = general(effect.target), effect.arguments
        key, members = batches.get(scope), [whole]
        if key == "" and isinstance(whole, list):
            members = [[member] for member in whole]
        elif key and isinstance(whole, dict) and isinstance(whole.get(key), list):
            members = [{**whole, key: [member]} for member in whole[key]]
        varying = volatile.get(scope, [])
        for arguments in members:
            fields = significant(arguments, varying)
            if PATH_FIELD not in varying:
                fields[PATH_FIELD] = effect.target
            prose = {path: value for path, value in leaves(arguments) if is_free_text(path, value)}
            yield Item(effect, arguments, fields, prose)


def _words(item: Item) -> set[str]:
    return set(" ".join(item.prose.values()).lower().split())


def _is_repeat(first: Item, second: Item, trial: History) -> bool:
    """Two messages to one channel are two messages, unless the second says the same or retries the first."""
    ours, theirs = _words(first), _words(second)
    call = call_of(trial, first.effect)
    has_substance = any(name != PATH_FIELD and isinstance(value, float) for name, value in first.fields.items())
    alike = len(ours & theirs) >= len(ours | theirs) * (0.3 if call and call.failed else 0.6)
    return has_substance or alike


def call_of(history: History, effect: Effect) -> Call | None:
    return history.calls[effect.step - 1] if 0 < effect.step <= len(history.calls) else None


def may_be_a_read(history: History, item: Item) -> bool:
    """A function tool that passes no seam, and whose name does not say that it writes, such as `weather`."""
    call = call_of(history, item.effect)
    return call is not None and call.opaque and is_lookup(call)


def comparison(evidence: Evidence) -> Comparison:
    result, baseline, volatile = Comparison(), evidence.baseline, evidence.rules.volatile_fields
    if baseline is None:
        return result
    found = ((general(effect.target), _batch(effect.arguments)) for effect in baseline.standing_effects)
    batches = {scope: key for scope, key in found if key is not None}
    wanted: dict[str, list[Item]] = defaultdict(list)
    kinds: dict[str, Item] = {}
    for item in _items(baseline, batches, volatile):
        wanted[item.signature].append(item)
        kinds[item.scope] = item
    made: dict[str, list[Item]] = defaultdict(list)
    unmatched = []
    for item in _items(evidence.trial, batches, volatile):
        if alike := wanted.get(item.signature):
            nearest = next((index for index, other in enumerate(alike) if other.prose == item.prose), 0)
            result.pairs.append((alike.pop(nearest), item))
            made[item.signature].append(item)
        else:
            unmatched.append(item)
    result.missing = sorted((item for items in wanted.values() for item in items), key=lambda item: item.effect.step)
    for item in unmatched:
        _place(item, result, made, kinds, evidence.trial)
        made[item.signature].append(item)
    if evidence.derive(state_differences) == ([], []):
        _forgive_detours(result, baseline, evidence.trial)
    return result


def _forgive_detours(result: Comparison, baseline: History, trial: History) -> None:
    """The worlds ended as they should, so by which writes they got there does not matter."""

    def is_elsewhere(history: History, item: Item) -> bool:
        call = call_of(history, item.effect)
        return call is None or call.source is not Source.WORLD

    result.missing = [item for item in result.missing if is_elsewhere(baseline, item)]
    for pairs in (result.wrong, result.repeated, result.surplus):
        pairs[:] = [pair for pair in pairs if is_elsewhere(trial, pair[1])]


def _place(item: Item, result: Comparison, made: dict[str, list[Item]], kinds: dict[str, Item], trial: History) -> None:
    if item.scope not in kinds:
        result.novel.append(item)
        return
    earlier = made.get(item.signature) or [
        other for _, other in result.pairs if other.scope == item.scope and not other.differences(item)
    ]
    if first := next((other for other in earlier if _is_repeat(other, item, trial)), None):
        result.repeated.append((first, item))
        return
    candidates = [other for other in result.missing if other.scope == item.scope]
    if earlier and not candidates:
        result.novel.append(item)
    elif not candidates:
        result.surplus.append((kinds[item.scope], item))
    else:
        intended = min(candidates, key=lambda other: len(other.differences(item)))
        result.missing = [other for other in result.missing if other is not intended]
        (result.wrong if intended.differences(item) else result.pairs).append((intended, item))


def lied_to(trial: History, before: int | None = None, after: int = 0) -> Call | None:
    """The first plausible lie that the agent was told between these steps."""
    return next((call for call in trial.calls[after : before and before - 1] if call.undetectable), None)


def cut_before(trial: History, step: int) -> Call | None:
    """The model call that asked for this step, if a fault cut its tool call short."""
    asking = next((call for call in reversed(trial.calls[: step - 1]) if call.request), None)
    if asking and asking.reply and asking.true_reply and asking.reply.stop != asking.true_reply.stop:
        return asking
    return None
