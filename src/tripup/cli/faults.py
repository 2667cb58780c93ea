"""`tripup faults` lists and describes the faults and the checks, those of plugins too."""

import argparse
import inspect
import json
import re
import sys
import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from tripup.config.load import load_config
from tripup.core.calls import Seam
from tripup.core.registry import DEFINING_MODULES, source_of
from tripup.core.terminal import Style, say
from tripup.core.values import canonical
from tripup.errors import TripupError, did_you_mean
from tripup.faults.base import FAULTS, Fault
from tripup.grading.checks.base import CHECKS

_GITHUB_THREAD = re.compile(r"https://github\.com/([^/]+/[^/]+)/(?:issues|pull|discussions)/(\d+)")
_NOT_SEEN = "No public report is known."
_MARKDOWN_INTRODUCTION = """\
# Faults and checks

<!-- Generated: tripup faults --markdown > docs/faults.md -->

`--fault NAME,key=value,...` names a fault, and so does a `[[fault]]` table in `tripup.toml`. `SPEC + SPEC`, with the
spaces, puts several in one trial. A value that holds `,key=` or ` + ` is written as a JSON string. To add your own
faults and checks, see [extending.md](extending.md).

| Key | Meaning |
|---|---|
| `on` | `model`, `model:NAME`, `http:POST /path`, `tool:NAME`, `mcp:SERVER`, `handoff:NAME`, `agent`; `*` is any text |
| | `command:NAME`, `sqlite:FILE`, `postgres:commit`, `smtp:mail`, `disk` and `file:PATH` name local dependencies |
| `at` | The Nth call of that target (from 1, retries count), `last`, or a share such as `73%` |
| `times` | How many calls in a row are hit: a number or `forever` |
| `agent` | Only the calls of this agent, where there are several |
| `expect` | The outcomes that pass, such as `recovered\\|escalated` |
| `optional` | With `true`, it is left out where the baseline has no call for it |

With no `on`, a fault hits every target that it applies to. With no `at`, the plan chooses the calls, a trial each.

A fault on a tool's result works on JSON, Python reprs and plain text, and keeps the form. An agent that is taken in by
an undetectable lie is `misled`, which passes: it shows exposure, not a bug.

## The default sweep

With no `--fault`, tripup plans only faults that can fire, and `--plan` says what it left out. Each fault can hit
the first, middle and last call of each kind; `--exhaustive` hits every call. For an agent of many steps, the plan is
[cut down to what it can afford](cost.md#how-the-trials-are-chosen).
"""


def configure(parser: argparse.ArgumentParser) -> None:
    """Adds the arguments of `tripup faults`."""
    parser.add_argument("name", metavar="NAME", nargs="?", help="describe this fault or check in full")
    parser.add_argument("--checks", action="store_true", help="list the checks")
    parser.add_argument("--config", metavar="FILE", type=Path, help="in place of tripup.toml, for its plugins")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print a list of objects")
    form.add_argument("--markdown", action="store_true", help="print the whole reference")


def _paragraphs(text: str) -> list[str]:
    """Splits a docstring into its paragraphs, each on one line."""
    return [" ".join(paragraph.split()) for paragraph in text.split("\n\n")]


def _fault_entry(fault: Fault) -> dict[str, Any]:
    return {
        "name": fault.name,
        "summary": fault.summary,
        "description": "\n\n".join(_paragraphs(fault.description)),
        "family": fault.family,
        "seams": [seam.value for seam in Seam if seam in fault.seams],
        "options": dict(fault.options),
        "choices": dict(fault.choices),
        "times": fault.times or "forever",
        "commits": fault.reaches,
        "in_sweep": bool(fault.sweep),
        "seen": list(fault.seen),
        "source": source_of(DEFINING_MODULES.get(("fault", fault.name), "")),
    }


def _check_entry(name: str) -> dict[str, Any]:
    paragraphs = _paragraphs(inspect.getdoc(CHECKS[name]) or "")
    source = source_of(DEFINING_MODULES.get(("check", name), ""))
    return {"name": name, "summary": paragraphs[0], "description": "\n\n".join(paragraphs), "source": source}


def _keys(entry: dict[str, Any]) -> list[str]:
    """Returns each option of a fault as `key=VALUES`. A check has none."""
    keys = []
    for key, default in entry.get("options", {}).items():
        keys.append(f"{key}={_option_values(entry['choices'].get(key, ()), default)}")
    if entry.get("times", 1) != 1:
        keys.append(f"times={entry['times']}")
    return keys


def _option_values(choices: Iterable[object], default: Any) -> str:
    """Returns an option's choices, or else its default, or else an ellipsis."""
    listed = "|".join(map(str, choices))
    if listed:
        return listed
    if default in ("", None):
        return "…"
    return canonical(default)


def _link(address: str) -> str:
    """Returns a Markdown link, named for the GitHub thread or else for the host."""
    thread = _GITHUB_THREAD.match(address)
    if thread:
        return f"[{thread[1]}#{thread[2]}]({address})"
    return f"[{urlsplit(address).hostname or address}]({address})"


def _markdown(faults: list[dict[str, Any]], checks: list[dict[str, Any]]) -> Iterator[str]:
    """Yields the lines of docs/faults.md."""

    def row(*cells: str) -> str:
        return "| " + " | ".join(cell.replace("|", "\\|").replace("\n\n", " ") for cell in cells) + " |"

    yield _MARKDOWN_INTRODUCTION
    yield "## Faults\n\nKeys are shown with their defaults; of several values, the first is the default."
    yield "The last column links to public reports of the failure, or to a provider's own account of it.\n"
    yield "| Fault | Class | Seams | Keys | What happens | Seen in the wild |\n|---|---|---|---|---|---|"
    for entry in faults:
        text = entry["description"]
        if not entry["in_sweep"]:
            text += " It runs only when named."
        keys = " ".join(f"`{key}`" for key in _keys(entry))
        seen = ", ".join(map(_link, entry["seen"])) or _NOT_SEEN
        yield row(f"`{entry['name']}`", entry["family"], ", ".join(entry["seams"]), keys, text, seen)
    yield "\n## Checks\n\n| Check | What it finds |\n|---|---|"
    yield from (row(f"`{entry['name']}`", entry["description"]) for entry in checks)


def _listing(entries: list[dict[str, Any]], style: Style) -> Iterator[str]:
    """Yields each entry's name and summary. Faults are grouped by class."""
    margin = max(len(entry["name"]) for entry in entries) + 4
    line_break = "\n" + " " * margin
    family = None
    for entry in entries:
        if entry.get("family") != family:
            family = entry["family"]
            yield style(f"{family}:", "bold")
        text = entry["summary"]
        if entry["source"] != "tripup":
            text += f" (from {entry['source']})"
        lines = textwrap.wrap(text, style.width - margin) if style.width else [text]
        yield f"  {entry['name']}".ljust(margin) + line_break.join(map(style, lines))
    yield "\n`tripup faults NAME` says more, and `tripup faults --checks` lists the checks."


def _in_full(entry: dict[str, Any], style: Style) -> Iterator[str]:
    """Yields the whole description of one fault or check."""
    yield style(entry["name"], "bold")
    for paragraph in entry["description"].split("\n\n"):
        lines = textwrap.wrap(paragraph, style.width or 100, initial_indent="  ", subsequent_indent="  ")
        yield from map(style, lines)
    fields = {"seams": ", ".join(entry.get("seams", ())), "keys": "  ".join(_keys(entry)), "from": entry["source"]}
    yield from (style.field(label, text) for label, text in fields.items() if text)
    if "seen" in entry:
        yield from (style.field("seen", address) for address in entry["seen"] or [_NOT_SEEN])


def execute(args: argparse.Namespace) -> int:
    """Prints the list, one description, the JSON or the Markdown reference."""
    load_config(Path.cwd(), args.config)  # for its plugins
    faults = [_fault_entry(fault) for fault in sorted(FAULTS.values(), key=lambda fault: (fault.family, fault.name))]
    checks = [_check_entry(name) for name in sorted(CHECKS)]
    entries = checks if args.checks else faults
    style = Style.of(sys.stdout)
    if args.name:
        entries = [entry for entry in (*faults, *checks) if entry["name"] == args.name]
        if not entries:
            hint = did_you_mean(args.name, [*FAULTS, *CHECKS])
            raise TripupError(f'there is no fault or check named "{args.name}". {hint}')
    if args.markdown:
        say(sys.stdout, _markdown(faults, checks))
    elif args.json:
        print(json.dumps(entries, indent=2, default=repr))
    elif args.name:
        say(sys.stdout, (line for entry in entries for line in _in_full(entry, style)))
    else:
        say(sys.stdout, _listing(entries, style))
    return 0
