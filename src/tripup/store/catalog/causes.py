"""What changed beneath two builds: the model, the prompt, a tool, what a tool returned, or the tasks."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Literal

from msgspec import Struct

from tripup.core import words
from tripup.core.text import clip
from tripup.store.catalog.fingerprint import Fingerprint


class Cause(Struct, frozen=True):
    kind: Literal["model", "prompt", "tool-schema", "reply-shape", "content", "tasks"]
    text: str


Prints = Mapping[str, Fingerprint]  # by scenario id


def pair_scenarios(before: Prints, after: Prints) -> dict[str, str]:
    """For each scenario after, the one that it was: the same, or the only one that is left with its task or agent."""
    pairs = {name: name for name in after if name in before}
    for trait in (lambda one: (one.agent, one.task), lambda one: one.task, lambda one: one.agent, lambda one: None):
        old: dict[object, list[str]] = {}
        new: dict[object, list[str]] = {}
        for prints, taken, found in ((before, set(pairs.values()), old), (after, set(pairs), new)):
            for name in prints.keys() - taken:
                found.setdefault(trait(prints[name]), []).append(name)
        pairs |= {names[0]: old[key][0] for key, names in new.items() if len(names) == len(old.get(key, ())) == 1}
    return pairs


def causes(before: Prints, after: Prints) -> list[Cause]:
    found: list[Cause] = []
    old_tasks, new_tasks = ({one.task for one in prints.values()} for prints in (before, after))
    if before and after:
        found += [Cause("tasks", f'a task was added: "{clip(task, 80)}"') for task in sorted(new_tasks - old_tasks)]
        found += [Cause("tasks", f'a task was removed: "{clip(task, 80)}"') for task in sorted(old_tasks - new_tasks)]
    for new, old in sorted(pair_scenarios(before, after).items()):
        found += _between(before[old], after[new])
    return list(dict.fromkeys(found))


def _between(old: Fingerprint, new: Fingerprint) -> Iterator[Cause]:
    if old.models != new.models:
        was, now = (words.listed(one.models) or "none" for one in (old, new))
        yield Cause("model", f"the model that answered was {was} and is now {now}")
    elif old.requested and new.requested and old.requested != new.requested:
        was, now = (words.listed(one.requested) for one in (old, new))
        yield Cause("model", f"the agent asked for {was} and now asks for {now}")
    if old.prompts != new.prompts:
        yield Cause("prompt", "the prompt changed")
    for tool in sorted(old.tool_schemas.keys() | new.tool_schemas.keys()):
        if tool not in old.tool_schemas or tool not in new.tool_schemas:
            yield Cause("tool-schema", f"the tool {tool} was {'added' if tool in new.tool_schemas else 'removed'}")
        elif old.tool_schemas[tool] != new.tool_schemas[tool]:
            yield Cause("tool-schema", f"the description or the parameters of {tool} changed")
    if old.task != new.task:
        return  # another task reads other records, which may have other fields
    reshaped: dict[str, list[str]] = defaultdict(list)  # a function tool and the call that it makes change as one
    refilled = []
    for target in sorted(old.reply_shapes.keys() & new.reply_shapes.keys()):
        had, has = set(old.reply_shapes[target]), set(new.reply_shapes[target])
        if had != has:
            moves = {"gained": has - had, "lost": had - has}
            detail = "; ".join(f"{verb} {words.listed(sorted(fields), 4)}" for verb, fields in moves.items() if fields)
            reshaped[detail].append(words.target_name(target))
        elif old.content.get(target) != new.content.get(target):
            refilled.append(words.target_name(target))
    for detail, names in reshaped.items():
        yield Cause("reply-shape", f"the reply of {words.listed(names)} changed shape ({detail})")
    if refilled:
        yield Cause("content", f"{words.listed(refilled)} returned other content")
