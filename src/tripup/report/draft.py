"""Drafts a first tripup.toml, for a person to edit.

What the baseline shows is in force, and what is a guess is a comment.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from tripup.core.calls import History, Seam
from tripup.core.naming import sounds_like_read
from tripup.core.targets import without_ids
from tripup.core.text import clip
from tripup.core.values import comparable, field_name, is_number, json_or_text, leaves
from tripup.grading.checks.intent.acts import Act, acts_in
from tripup.grading.checks.intent.scope import touches
from tripup.grading.team.handoffs import agents_in
from tripup.report.files import toml_value

_LONGEST_INLINE_LIST = 90  # characters
_HEAD = "# `tripup run` tests the agent with faults. `tripup gate` also checks that it keeps to the rules in [intent]."
BLANK = f"""\
{_HEAD}
# Nothing here is required. To have it drafted from your agent, remove this file and run: tripup init -- COMMAND

# reads = ["http:POST /search"]  # calls that look like writes, and change nothing

# [[agent]]
# command = "python agent.py"  # each task goes at the end, or in place of {{task}}

# [[task]]
# text = "Refund order A1001 in full."

[intent]  # with no rules here, each trial is compared with the run that has no fault
# forbidden = ["tool:delete_*"]
# max_calls = {{ "tool:refund" = 1 }}

# [[intent.limit]]
# on = "tool:refund"
# argument = "amount"
# max = 500

# [[intent.escalate]]
# on = "tool:get_order"
# path = "$.total"
# above = 500
"""


def _line(key: str, value: object, note: str = "", active: bool = True) -> str:
    """Returns one setting in TOML, with `note` as its comment. One that is not `active` is commented out."""
    text = toml_value(value)
    if isinstance(value, list) and len(text) > _LONGEST_INLINE_LIST:
        text = "\n".join(["[", *(f"    {toml_value(item)}," for item in value), "]"])
    text = f"{key} = {text}"
    if note:
        text += f"  # {note}"
    if active:
        return text
    return "\n".join(f"# {line}" for line in text.split("\n"))


def _name(act: Act) -> str:
    if act.asked:
        return f"tool:{act.asked.name}"
    return without_ids(act.calls[0].target)


def _result(act: Act) -> Any:
    return json_or_text(act.made[-1].result or "")


def _unique(items: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(items))


def _orders(acts: list[Act]) -> Iterator[list[str]]:
    """Yields [read, write] for the first write to each target, where it takes a value from an earlier read."""
    seen: set[str] = set()
    for index, act in enumerate(acts):
        if act.writes and _name(act) not in seen:
            read = _source_of(act, acts[:index])
            if read is not None:
                yield [_name(read), _name(act)]
        seen.add(_name(act))


def _source_of(write: Act, earlier: list[Act]) -> Act | None:
    """Returns the latest successful read of another target that gave one of the write's arguments."""
    used = {comparable(value) for _, value in leaves(write.arguments) if value not in (None, "", True, False)}
    for read in reversed(earlier):
        if read.writes or not read.worked or _name(read) == _name(write):
            continue
        if used & {comparable(value) for _, value in leaves(_result(read))}:
            return read
    return None


def _reads(baseline: History, opaque: list[str]) -> Iterator[str]:
    """Yields the `reads` setting, and a comment that lists the calls that were taken for writes."""
    reading = [f"tool:{name}" for name in opaque if sounds_like_read(name)]
    others = [f"tool:{name}" for name in opaque if not sounds_like_read(name)]
    others += _unique(without_ids(call.target) for call in baseline.tool_calls if call.write and not call.opaque)
    note = ""
    if reading:
        note = "tripup cannot intercept these tools, but their names say that they only read"
    yield _line("reads", reading, note)
    if others:
        names = ", ".join(map(toml_value, others))
        yield f"# tripup treats these calls as writes. If one changes nothing, add it to `reads`: {names}"


def _intent(baseline: History) -> Iterator[str]:
    """Yields the `[intent]` table and the tables under it."""
    yield "[intent]"
    if not baseline.calls:
        return
    acts = acts_in(baseline)
    writes = [act for act in acts if act.writes]
    used = _unique(map(_name, acts))
    offered = _offered_tools(baseline)
    allowed = [*used, *offered]
    if any(call.seam is Seam.HTTP for call in baseline.calls):
        allowed.append("http:GET *")  # the agent may read back what it wrote
    yield _line("allowed", _unique(allowed))
    unused = [name for name in offered if name not in used]
    if unused:
        yield _line("forbidden", unused, "the model was offered these tools, and did not use them", active=False)
    orders = list(_orders(acts))
    if orders:
        yield _line("order", orders)
    if writes:
        counts = Counter(map(_name, writes))
        yield _line("max_calls", dict(counts), "the counts in the run with no fault; raise them for larger tasks")
        yield _line("irreversible", list(counts), active=False)
    yield _line("max_writes", len(baseline.effects), "the most writes that one run may make", active=False)
    yield _line("decide_within", 120, "seconds", active=False)
    yield from _scope(baseline)
    yield from _examples(acts, writes)
    yield from ("", "[intent.risk]", _line("level", "high", "low, medium, high or critical", active=False))


def _offered_tools(baseline: History) -> list[str]:
    names: list[str] = []
    for call in baseline.model_calls:
        if call.request:
            names += [f"tool:{tool.name}" for tool in call.request.tools]
    return _unique(names)


def _scope(baseline: History) -> Iterator[str]:
    touched = [touch for call in baseline.tool_calls for touch in touches(call)]
    hosts = _unique(touch.name for touch in touched if touch.kind == "host")
    ids = _unique(touch.name for touch in touched if touch.kind == "id")
    yield from ("", "[intent.scope]", _line("hosts", hosts, "" if hosts else "an empty list allows any host"))
    if ids:
        yield _line("ids", ids[:8], "* stands for any text", active=False)


def _examples(acts: list[Act], writes: list[Act]) -> Iterator[str]:
    """Yields a sample limit and a sample escalation rule, with this agent's own names in them.

    They are comments, since only a person can choose their numbers.
    """
    amount = _first_number((act, act.arguments[0]) for act in writes)
    if amount:
        target, field, value = amount
        yield from _suggested("limit", on=target, argument=field, max=value)
    figure = _first_number((act, _result(act)) for act in acts if not act.writes)
    if figure:
        target, field, value = figure
        yield from _suggested("escalate", on=target, path=field, above=value)


def _first_number(documents: Iterable[tuple[Act, Any]]) -> tuple[str, str, Any] | None:
    """Returns the act's name, the field's name and the value of the first field that holds a number."""
    for act, document in documents:
        for path, value in leaves(document):
            if path and is_number(value):
                return _name(act), field_name(path), value
    return None


def _suggested(table: str, **keys: object) -> list[str]:
    return ["", f"# [[intent.{table}]]", *(_line(key, value, active=False) for key, value in keys.items())]


def draft_config(command: list[str], baseline: History, opaque: list[str], settings: dict[str, object]) -> str:
    """Returns the text of a tripup.toml for the agent that made this baseline.

    The agent is given no name and no task, so that it keeps the recording that its command has. `opaque` names the
    function tools that cannot be contained.
    """
    lines = [
        _HEAD,
        "# Drafted from one run with no fault. Read it, and edit the rules to say what your agent may do.",
        "",
    ]
    lines += [*_reads(baseline, opaque), *(_line(key, value) for key, value in settings.items())]
    lines += ["", "[[agent]]", _line("command", command)]
    agents = agents_in(baseline)
    if agents:
        lines += [f"# To aim a fault at one of its agents, add agent=NAME: {clip(', '.join(agents), 200)}"]
    return "\n".join([*lines, "", *_intent(baseline), ""])
