"""Reads and writes saved cases: one JSON file for each production incident, meant to be committed."""

import json
import os
import re
from pathlib import Path

import msgspec

from tripup.config.tables import read_text
from tripup.core.incident import PRODUCTION, Incident, failures_at
from tripup.core.values import parse_json
from tripup.errors import TripupError, refuse_newer
from tripup.faults.plan.spec import parse_case

FORMAT = 1
FOLDER = "tripup-incidents"
NAME = re.compile(r"[A-Za-z0-9][\w-]{0,59}", re.ASCII)
_MARKS = (re.compile(r'"format"\s*:\s*\d'), re.compile(rf'"source"\s*:\s*"{PRODUCTION}"'), re.compile(r'"steps"\s*:'))
_LONGEST_HEAD = 20_000  # characters before the steps


def file_of(incident: Incident) -> str:
    """Returns the path of an incident's saved case, from the project's folder."""
    return f"{FOLDER}/{incident.name}.json"


def is_saved_case(text: str) -> bool:
    """Returns whether a file's text is a saved case, as against a trace."""
    return all(mark.search(text[:_LONGEST_HEAD]) for mark in _MARKS)


def text_of(incident: Incident) -> str:
    """Returns the text of an incident's file, with one value a line so that it can be reviewed. The file names it."""
    fields = {"format": FORMAT, "source": PRODUCTION, **msgspec.to_builtins(incident)}
    del fields["name"]
    return msgspec.json.format(msgspec.json.encode(fields), indent=2).decode() + "\n"


def load(path: Path) -> Incident:
    """Reads a saved case. Raises TripupError if it is damaged, or of a newer format."""
    text = read_text(path)
    try:
        fields = msgspec.convert(parse_json(text), dict[str, object])
        if "format" not in fields:
            raise ValueError("it has no `format`")
        refuse_newer(str(path), msgspec.convert(fields.pop("format"), int), FORMAT)
        fields.pop("source", None)
        incident = msgspec.convert({**fields, "name": path.stem}, Incident)
    except (msgspec.ValidationError, ValueError) as error:
        why = _syntax_error_in(text) or error
        raise TripupError(
            f"{path} is not a saved case ({why}). Mend it, or save it again with `tripup reproduce TRACE --save`."
        ) from None
    _check(incident, str(path))
    return incident


def load_all(root: Path) -> list[Incident]:
    """Reads the saved cases of a project, in the order of their names."""
    return [load(path) for path in sorted((root / FOLDER).glob("[!.]*.json"))]


def save(root: Path, incident: Incident) -> None:
    """Writes a saved case, whole or not at all."""
    path = root / file_of(incident)
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        path.parent.mkdir(exist_ok=True)
        draft.write_text(text_of(incident), encoding="utf-8")
        draft.replace(path)
    except OSError as error:
        raise TripupError(f"cannot write {path}: {error.strerror}.") from None


def _syntax_error_in(text: str) -> str:
    """Says why and where a text is not JSON, or returns "" if it is. msgspec would give only the offset of a byte."""
    if "\n=======" in text:
        return "it has the markers of a merge conflict"
    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        return f"line {error.lineno}, column {error.colno}: {error.msg.removesuffix(' at')}"
    except (RecursionError, ValueError):  # too deep, or too long a number, as the caller's own error says
        pass
    return ""


def _check(incident: Incident, where: str) -> None:
    if not incident.turns:
        raise TripupError(f'{where} has no task. Add a step such as {{"type": "user", "text": "Cancel order 7."}}.')
    if incident.faults:
        parse_case(incident.faults, where)
    for number, step in enumerate(incident.steps, 1):
        for failure in failures_at(step):
            parse_case(failure.fault, f"{where}, step {number}")
            if failure.times < 1 or not 100 <= (failure.status or 100) <= 599:
                raise TripupError(f"{where}, step {number}: `times` is from 1, and `status` from 100 to 599.")
