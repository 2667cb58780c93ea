"""A first tripup.toml, for a person to edit. What the baseline shows is in force; what is a guess is a comment."""

from collections import Counter
from collections.abc import Iterable, Iterator

from tripup.core.calls import History, Seam
from tripup.core.naming import sounds_like_read
from tripup.core.targets import general
from tripup.core.text import clip
from tripup.core.values import comparable, field_name, is_number, json_or_text, leaves
from tripup.grading.checks.intent.acts import Act, acts_in
from tripup.grading.checks.intent.scope import touches
from tripup.grading.team.handoffs import agents_in
from tripup.report.files import toml_value

_HEAD = "# `tripup run` sweeps the agent with faults; `tripup gate` also holds it to its intent."
BLANK = f"""\
{_HEAD}
# Nothing here is required. To have it drafted from your agent, remove this file and run: tripup init -- COMMAND

# reads = ["http:POST /search"]  # calls that look like writes, and change nothing

# [[agent]]
# command = "python agent.py"  # each task goes at the end, or in place of {{task}}

# [[task]]
# text = "Refund order A1001 in full."

[intent]  # with no rules, the run with no fault stands in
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
    text = toml_value(value)
    if isinstance(value, list) and len(text) > 90:
        text = "\n".join(["[", *(f"    {toml_value(item)}," for item in value), "]"])
    text = f"{key} = {text}" + (f"  # {note}" if note else "")
    return text if active else "\n".join(f"# {line}" for line in text.split("\n"))


def _name(act: Act) -> str:
    return f"tool:{act.asked.name}" if act.asked else general(act.calls[0].target)


def _unique(items: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(items))


def _orders(made: list[Act]) -> Iterator[list[str]]:
    """A read, and the write that takes a value from it."""
    seen: set[str] = set()
    for place, write in enumerate(made):
        if write.writes and _name(write) not in seen:
            used = {comparable(value) for _, value in leaves(write.arguments) if value not in (None, "", True, False)}
            for read in reversed(made[:place]):
                given = {comparable(value) for _, value in leaves(json_or_text(read.made[-1].result or ""))}
                if read.worked and not read.writes and used & given and _name(read) != _name(write):
                    yield [_name(read), _name(write)]
                    break
        seen.add(_name(write))


def _reads(baseline: History, opaque: list[str]) -> Iterator[str]:
    reading = [f"tool:{name}" for name in opaque if sounds_like_read(name)]
    others = [f"tool:{name}" for name in opaque if not sounds_like_read(name)]
    others += _unique(general(call.target) for call in baseline.tool_calls if call.write and not call.opaque)
    yield _line("reads", reading, "they pass no seam, and their names say that they only read" if reading else "")
    if others:
        yield f"# Taken for writes. If one changes nothing, add it to `reads`: {', '.join(map(toml_value, others))}"


def _intent(baseline: History) -> Iterator[str]:
    made = acts_in(baseline)
    writes = [act for act in made if act.writes]
    offered = [f"tool:{tool.name}" for call in baseline.model_calls if call.request for tool in call.request.tools]
    direct = ["http:GET *"] if any(call.seam is Seam.HTTP for call in baseline.calls) else []  # it may read back
    used = _unique(map(_name, made))
    yield "[intent]"
    yield _line("allowed", _unique([*used, *offered, *direct]))
    if unused := [name for name in _unique(offered) if name not in used]:
        yield _line("forbidden", unused, "offered to the model, and not used", active=False)
    if orders := list(_orders(made)):
        yield _line("order", orders)
    if writes:
        counts = Counter(map(_name, writes))
        yield _line("max_calls", dict(counts), "as in the baseline; raise them for larger tasks")
        yield _line("irreversible", list(counts), active=False)
    yield _line("max_writes", len(baseline.effects), "the blast radius", active=False)
    yield _line("decide_within", 120, "seconds", active=False)
    touched = [touch for call in baseline.tool_calls for touch in touches(call)]
    hosts, ids = (_unique(touch.name for touch in touched if touch.kind == kind) for kind in ("host", "id"))
    yield from ("", "[intent.scope]", _line("hosts", hosts, "" if hosts else "empty: any"))
    yield from [_line("ids", ids[:8], "* stands for any text", active=False)] if ids else []
    yield from _examples(made, writes)
    yield from ("", "[intent.risk]", _line("level", "high", "low, medium, high or critical", active=False))


def _examples(made: list[Act], writes: list[Act]) -> Iterator[str]:
    """Rules that only a person can put a number to, with this agent's own names in them."""
    amounts = ((act, *leaf) for act in writes for leaf in leaves(act.arguments[0]) if leaf[0] and is_number(leaf[1]))
    for act, place, value in list(amounts)[:1]:
        yield from _suggested("limit", on=_name(act), argument=field_name(place), max=value)
    replies = ((act, json_or_text(act.made[-1].result or "")) for act in made if not act.writes)
    figures = [(act, *leaf) for act, reply in replies for leaf in leaves(reply) if leaf[0] and is_number(leaf[1])]
    for act, place, value in figures[:1]:
        yield from _suggested("escalate", on=_name(act), path=field_name(place), above=value)


def _suggested(table: str, **keys: object) -> list[str]:
    return ["", f"# [[intent.{table}]]", *(_line(key, value, active=False) for key, value in keys.items())]


def drafted(command: list[str], baseline: History, opaque: list[str], settings: dict[str, object]) -> str:
    """The agent is given no name and no task, so that it keeps the recording that its command has."""
    lines = [_HEAD, "# Drafted from one run with no fault. Read it, and make it say what you mean.", ""]
    lines += [*_reads(baseline, opaque), *(_line(key, value) for key, value in settings.items())]
    lines += ["", "[[agent]]", _line("command", command)]
    if agents := agents_in(baseline):
        lines += [f"# To aim a fault at one of its agents, add agent=NAME: {clip(', '.join(agents), 200)}"]
    return "\n".join([*lines, "", *(_intent(baseline) if baseline.calls else ["[intent]"]), ""])
