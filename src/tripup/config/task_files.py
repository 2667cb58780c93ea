"""Tasks from a spreadsheet's CSV, or from JSON Lines."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from tripup.config.schema import Task
from tripup.config.tables import read_text
from tripup.core.limits import MAX_OUTPUT
from tripup.errors import TripupError
from tripup.faults.plan.spec import outcomes

# The names that each field goes by; of several in one file, the first here wins.
_TEXT = ("text", "task", "prompt", "input", "question", "query", "instruction", "request", "message", "messages")
_COLUMNS = {"text": _TEXT, "name": ("name", "id"), "expect": ("expect",), "source": ("source",), "agents": ("agents",)}
_WRAPPERS = ("inputs", "input", "vars", "body", "request")
_DELIMITERS = ",;\t|"
_Row = tuple[int, dict[str, Any]]  # its line, and its values by column


def load_tasks(paths: Iterable[Path]) -> list[Task]:
    """A row that repeats an earlier one is left out."""
    tasks: dict[str, Task] = {}
    for path in paths:
        found = list(_rows(path))
        if not found:
            raise TripupError(f"{path.name} holds no task. Give it a row for each.")
        for line, row in found:
            task = _task(row, where := f"{path.name}, line {line}")
            if tasks.setdefault(task.identity, task) != task:
                raise TripupError(
                    f'{where}: an earlier task is also "{task.name or task.text}". Give each its own name.'
                )
    return list(tasks.values())


def _rows(path: Path) -> Iterator[_Row]:
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise TripupError(f"{path.name} is a workbook. Save the sheet as CSV.")
    if path.suffix.lower() in (".toml", ".yaml", ".yml"):
        raise TripupError(f"{path.name}: tasks are read from CSV or JSON Lines. Name a tripup.toml with --config.")
    text = read_text(path)
    if text.lstrip().startswith("```"):  # pasted from a chat
        text = re.sub(r"\A(\s*)```.*|```\s*\Z", r"\1", text)
    is_json = path.suffix.lower() in (".jsonl", ".ndjson", ".json") or text.lstrip().startswith("{")
    return _json_rows(text, path.name) if is_json else _csv_rows(text, path.name)


def _column(heading: str) -> str:
    """`Task ID` is `id`, and `User prompt` is `prompt`."""
    return re.sub(r"^(task|user|test|case) (?=\w)", "", " ".join(re.findall(r"[^\W_]+", heading.casefold())))


def _csv_rows(text: str, name: str) -> Iterator[_Row]:
    csv.field_size_limit(MAX_OUTPUT)
    lines = text.split("\n")
    start, delimiter, columns = _header(lines, name)
    body, line = "\n".join(lines[start + 1 :]), start + 2
    # A spreadsheet with one column quotes only the cells that hold its own delimiter, which the file does not name.
    reader = csv.reader(io.StringIO(body), delimiter=delimiter if len(columns) > 1 else "\x1f", skipinitialspace=True)
    named = max(number for number, column in enumerate(columns, 1) if column)
    for cells in reader:
        is_blank = not "".join(cells).strip() or (cells[0].startswith("# ") and not "".join(cells[1:]).strip())
        if not is_blank and list(map(_column, cells)) != columns:
            if "".join(cells[named:]).strip():
                raise TripupError(
                    f'{name}, line {line}: more cells than columns. Put "quotes" round text with a {delimiter!r}.'
                )
            if (
                any("\n" in cell for cell in cells)
                and "".join(lines[line - 1 : start + 1 + reader.line_num]).count('"') % 2
            ):
                raise TripupError(f"{name}, line {line}: a quote is opened and never closed.")
            yield line, dict(zip(columns, cells, strict=False))
        line = start + 2 + reader.line_num


def _header(lines: list[str], name: str) -> tuple[int, str, list[str]]:
    """The first line that names a column of tasks, with its delimiter. Titles and notes may come before it."""
    found = []
    for number, line in enumerate(lines[:50]):
        for delimiter in _DELIMITERS:
            columns = [
                _column(cell) for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            ]
            if set(columns) & set(_TEXT) and not line.startswith("#"):
                found.append((number, delimiter, columns))
    if not found:
        raise TripupError(f"{name} has no column of tasks. Add a first row that names it: {', '.join(_TEXT[:-1])}.")
    # A title may be just "Task". A true header names more of the known columns.
    known = {alias for aliases in _COLUMNS.values() for alias in aliases}
    return max(found, key=lambda one: (len(known.intersection(one[2])), -one[0], len(one[2])))


def _json_rows(text: str, name: str) -> Iterator[_Row]:
    """One value a line, values spread over several lines, or one array."""
    decoder, between = json.JSONDecoder(strict=False), re.compile(r"(?:[\s,\ufeff]|(?:#|//).*)*")
    place, line, counted = 0, 1, 0
    while (gap := between.match(text, place)) and (place := gap.end()) < len(text):
        line, counted = line + text.count("\n", counted, place), place
        try:
            value, place = decoder.raw_decode(text, place)
        except (ValueError, RecursionError) as error:
            raise TripupError(f'{name}, line {line} is not JSON: {error}. Write it like {{"text": "..."}}') from None
        for row in value if isinstance(value, list) else [value]:
            yield line, _flat(row) if isinstance(row, dict) else {"text": row}


def _flat(row: dict[str, Any]) -> dict[str, Any]:
    """Exports of data sets and of request logs hold the task one level down."""
    cells = {_column(key): cell for key, cell in row.items()}
    inner: dict[str, Any] = next((cells.pop(key) for key in _WRAPPERS if isinstance(cells.get(key), dict)), {})
    return {_column(key): cell for key, cell in inner.items()} | cells


def _task(row: dict[str, Any], where: str) -> Task:
    cells = {
        field: next((row[key] for key in keys if row.get(key) is not None), "") for field, keys in _COLUMNS.items()
    }
    texts = _user_turns(cells["text"]) if isinstance(cells["text"], list) else [cells["text"]]
    if not texts or not all(isinstance(text, str) and text.strip() for text in texts):
        raise TripupError(f'{where}: the task is blank, or is not text. Put it under "text", or remove the row.')
    if re.search("[\0\ud800-\udfff]", "".join([*texts, str(cells["name"])])):
        raise TripupError(f"{where}: the task holds a character that no command line can carry. Save it as UTF-8.")
    expect = [word.lower() for word in _listed(cells["expect"])]
    outcomes(expect, where)
    first, *turns = (text.strip() for text in texts)
    name, source = str(cells["name"]).strip(), str(cells["source"]).strip()
    source = source.lower() if source.lower() in ("person", "production") else source
    return Task(text=first, turns=turns, name=name, expect=expect, source=source, agents=_listed(cells["agents"]))


def _user_turns(messages: list[Any]) -> list[Any]:
    """Of a logged conversation, what the user said."""
    said = [one for one in messages if not isinstance(one, dict) or one.get("role") in ("user", "human")]
    contents = (one.get("content") if isinstance(one, dict) else one for one in said)
    return [_words(content) for content in contents if not _is_a_result(content)]


def _is_a_result(content: Any) -> bool:
    """Anthropic's logs give a tool's result the user's role."""
    return isinstance(content, list) and all(isinstance(part, dict) and "tool_use_id" in part for part in content)


def _words(content: Any) -> Any:
    """Content in parts is text only if every part is."""
    texts = [part.get("text") for part in content if isinstance(part, dict)] if isinstance(content, list) else []
    return "\n".join(map(str, texts)) if texts and all(texts) else content


def _listed(cell: Any) -> list[str]:
    words = cell if isinstance(cell, list) else re.split(r"[|,;]", str(cell))
    return [str(word).strip() for word in words if str(word).strip()]
