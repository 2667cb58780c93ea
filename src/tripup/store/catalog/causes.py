"""Finds what changed between two builds: the code, the model, the prompt, a tool, its replies, or the tasks."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Literal

from msgspec import Struct

from tripup.core import words
from tripup.core.text import clip
from tripup.store.catalog.fingerprint import Fingerprint


class Cause(Struct, frozen=True):
    """One change between two builds that may explain a change in their outcomes."""

    kind: Literal["model", "prompt", "tool-schema", "reply-shape", "content", "tasks", "code"]
    text: str


Fingerprints = Mapping[str, Fingerprint]  # by scenario id

# What two scenarios may share to be taken for the same one, the strongest evidence first.
_TRAITS: tuple[Callable[[Fingerprint], object], ...] = (
    lambda fingerprint: (fingerprint.agent, fingerprint.task),
    lambda fingerprint: fingerprint.task,
    lambda fingerprint: fingerprint.agent,
    lambda fingerprint: None,  # pairs the last two that are left
)


def pair_scenarios(before: Fingerprints, after: Fingerprints) -> dict[str, str]:
    """Maps the id of each scenario in `after` to the id that it had in `before`.

    That is the same id, or else that of the only unpaired scenario with the same task or agent.
    """
    pairs = {name: name for name in after if name in before}
    for trait in _TRAITS:
        old = _unpaired_by_trait(before, set(pairs.values()), trait)
        new = _unpaired_by_trait(after, set(pairs), trait)
        for value, names in new.items():
            old_names = old.get(value, [])
            if len(names) == 1 and len(old_names) == 1:
                pairs[names[0]] = old_names[0]
    return pairs


def _unpaired_by_trait(
    fingerprints: Fingerprints, paired: set[str], trait: Callable[[Fingerprint], object]
) -> dict[object, list[str]]:
    groups: dict[object, list[str]] = {}
    for name in fingerprints.keys() - paired:
        groups.setdefault(trait(fingerprints[name]), []).append(name)
    return groups


def causes(before: Fingerprints, after: Fingerprints) -> list[Cause]:
    """Returns every change between the fingerprints of two builds, each once."""
    found: list[Cause] = []
    old_tasks = {fingerprint.task for fingerprint in before.values()}
    new_tasks = {fingerprint.task for fingerprint in after.values()}
    if before and after:
        found += [Cause("tasks", f'a task was added: "{clip(task, 80)}"') for task in sorted(new_tasks - old_tasks)]
        found += [Cause("tasks", f'a task was removed: "{clip(task, 80)}"') for task in sorted(old_tasks - new_tasks)]
    for new, old in sorted(pair_scenarios(before, after).items()):
        found += _scenario_changes(before[old], after[new])
    return list(dict.fromkeys(found))


def is_same_code(old: Fingerprint, new: Fingerprint) -> bool:
    """Returns whether two baselines of a scenario are known to have run the same code, prompts, models and tools."""
    return bool(old.code.keys() & new.code.keys()) and not any(_scenario_changes(old, new))


def _scenario_changes(old: Fingerprint, new: Fingerprint) -> Iterator[Cause]:
    yield from _model_changes(old, new)
    if old.prompts != new.prompts:
        yield Cause("prompt", "the prompt changed")
    yield from _tool_changes(old, new)
    if old.task == new.task:  # another task reads other records, which may have other fields
        yield from _reply_changes(old, new)
    # A file that only one build loaded is left out: whatever made it load is a change too, or is the machine's.
    edited = [name for name, digest in new.code.items() if old.code.get(name, digest) != digest]
    if edited:
        yield Cause("code", f"the agent's code changed in {words.listed(edited, 4)}")


def _model_changes(old: Fingerprint, new: Fingerprint) -> Iterator[Cause]:
    if old.models != new.models:
        was = words.listed(old.models) or "none"
        now = words.listed(new.models) or "none"
        yield Cause("model", f"the model that answered was {was} and is now {now}")
    elif old.requested and new.requested and old.requested != new.requested:
        was = words.listed(old.requested)
        now = words.listed(new.requested)
        yield Cause("model", f"the agent asked for {was} and now asks for {now}")


def _tool_changes(old: Fingerprint, new: Fingerprint) -> Iterator[Cause]:
    for tool in sorted(old.tool_schemas.keys() | new.tool_schemas.keys()):
        if tool not in old.tool_schemas:
            yield Cause("tool-schema", f"the tool {tool} was added")
        elif tool not in new.tool_schemas:
            yield Cause("tool-schema", f"the tool {tool} was removed")
        elif old.tool_schemas[tool] != new.tool_schemas[tool]:
            yield Cause("tool-schema", f"the description or the parameters of {tool} changed")


def _reply_changes(old: Fingerprint, new: Fingerprint) -> Iterator[Cause]:
    # Grouped by the change, since a function tool and the call that it makes change as one.
    new_shapes: dict[str, list[str]] = defaultdict(list)
    new_content = []
    for target in sorted(old.reply_shapes.keys() & new.reply_shapes.keys()):
        had = set(old.reply_shapes[target])
        has = set(new.reply_shapes[target])
        if had != has:
            changes = {"gained": has - had, "lost": had - has}
            details = [f"{verb} {words.listed(sorted(fields), 4)}" for verb, fields in changes.items() if fields]
            new_shapes["; ".join(details)].append(words.target_name(target))
        elif old.content.get(target) != new.content.get(target):
            new_content.append(words.target_name(target))
    for detail, names in new_shapes.items():
        yield Cause("reply-shape", f"the reply of {words.listed(names)} changed shape ({detail})")
    if new_content:
        yield Cause("content", f"{words.listed(new_content)} returned other content")
