"""Reads tasks from a spreadsheet's CSV, or from JSON Lines."""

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
from tripup.faults.plan.spec import parse_outcomes

# The names that each field goes by; of several in one file, the first here wins.
_TEXT_COLUMNS = (
    "text",
    "task",
    "prompt",
    "input",
    "question",
    "query",
    "instruction",
    "request",
    "message",
    "messages",
)
_COLUMNS = {
    "text": _TEXT_COLUMNS,
    "name": ("name", "id"),
    "expect": ("expect",),
    "source": ("source",),
    "agents": ("agents",),
}
_WRAPPERS = ("inputs", "input", "vars", "body", "request")  # keys of an object that may hold the task
_DELIMITERS = ",;\t|"
_NO_DELIMITER = "\x1f"  # a control character, so that no line is split
_HEADER_SEARCH_LINES = 50
_BETWEEN_JSON_VALUES = re.compile(r"(?:[\s,\ufeff]|(?:#|//).*)*")  # white space, commas and comments
_Row = tuple[int, dict[str, Any]]  # its line, and its values by column
_Header = tuple[int, str, list[str]]  # its index among the lines, its delimiter, and its columns


def load_tasks(paths: Iterable[Path]) -> list[Task]:
    """Reads the tasks of these files, in order. A row that repeats an earlier one is left out."""
    tasks: dict[str, Task] = {}
    for path in paths:
        found = list(_rows(path))
        if not found:
            raise TripupError(f"{path.name} holds no task. Give it a row for each.")
        for line, row in found:
            where = f"{path.name}, line {line}"
            task = _task(row, where)
            if tasks.setdefault(task.identity, task) != task:
                raise TripupError(
                    f'{where}: an earlier task is also "{task.name or task.text}". Give each its own name.'
                )
    return list(tasks.values())


def _rows(path: Path) -> Iterator[_Row]:
    """Returns the rows of a file, which its suffix or its content shows to be JSON or CSV."""
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise TripupError(f"{path.name} is a workbook. Save the sheet as CSV.")
    if path.suffix.lower() in (".toml", ".yaml", ".yml"):
        raise TripupError(f"{path.name}: tasks are read from CSV or JSON Lines. Name a tripup.toml with --config.")
    text = read_text(path)
    if text.lstrip().startswith("```"):  # pasted from a chat
        text = re.sub(r"\A(\s*)```.*|```\s*\Z", r"\1", text)
    is_json = path.suffix.lower() in (".jsonl", ".ndjson", ".json") or text.lstrip().startswith("{")
    if is_json:
        return _json_rows(text, path.name)
    return _csv_rows(text, path.name)


def _column_name(heading: str) -> str:
    """Normalizes a heading: `Task ID` becomes `id`, and `User prompt` becomes `prompt`."""
    words = re.findall(r"[^\W_]+", heading.casefold())
    return re.sub(r"^(task|user|test|case) (?=\w)", "", " ".join(words))


def _csv_rows(text: str, name: str) -> Iterator[_Row]:
    """Yields the rows below the header, except blank ones, comments and repeats of the header."""
    csv.field_size_limit(MAX_OUTPUT)
    lines = text.split("\n")
    header_index, delimiter, columns = _find_header(lines, name)
    body_start = header_index + 1
    body = "\n".join(lines[body_start:])
    # A spreadsheet with one column quotes only the cells that hold its own delimiter, which the file does not name.
    cell_delimiter = delimiter if len(columns) > 1 else _NO_DELIMITER
    reader = csv.reader(io.StringIO(body), delimiter=cell_delimiter, skipinitialspace=True)
    last_named_column = max(number for number, column in enumerate(columns, 1) if column)
    row_start = body_start
    for cells in reader:
        row_end = body_start + reader.line_num
        line = row_start + 1
        if not _is_blank_or_comment(cells) and list(map(_column_name, cells)) != columns:
            if "".join(cells[last_named_column:]).strip():
                raise TripupError(
                    f'{name}, line {line}: more cells than columns. Put "quotes" round text with a {delimiter!r}.'
                )
            spans_lines = any("\n" in cell for cell in cells)
            if spans_lines and "".join(lines[row_start:row_end]).count('"') % 2:
                raise TripupError(f"{name}, line {line}: a quote is opened and never closed.")
            yield line, dict(zip(columns, cells, strict=False))
        row_start = row_end


def _is_blank_or_comment(cells: list[str]) -> bool:
    if not "".join(cells).strip():
        return True
    return cells[0].startswith("# ") and not "".join(cells[1:]).strip()


def _find_header(lines: list[str], name: str) -> _Header:
    """Finds the line that names a column of tasks. Titles and notes may come before it."""
    candidates = []
    for index, line in enumerate(lines[:_HEADER_SEARCH_LINES]):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            columns = [_column_name(cell) for cell in cells]
            if set(columns) & set(_TEXT_COLUMNS) and not line.startswith("#"):
                candidates.append((index, delimiter, columns))
    if not candidates:
        choices = ", ".join(_TEXT_COLUMNS[:-1])
        raise TripupError(f"{name} has no column of tasks. Add a first row that names it: {choices}.")
    return max(candidates, key=_header_rank)


def _header_rank(header: _Header) -> tuple[int, int, int]:
    """Ranks a possible header by its known columns, then by how early it comes, then by its number of columns.

    A title may be just "Task". A true header names more of the known columns.
    """
    index, _, columns = header
    known = {alias for aliases in _COLUMNS.values() for alias in aliases}
    return len(known.intersection(columns)), -index, len(columns)


def _json_rows(text: str, name: str) -> Iterator[_Row]:
    """Yields the rows of JSON that has one value a line, values spread over several lines, or one array."""
    decoder = json.JSONDecoder(strict=False)
    line = 1
    previous_start = 0
    start = _next_value_start(text, 0)
    while start < len(text):
        line += text.count("\n", previous_start, start)
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            raise TripupError(f'{name}, line {line} is not JSON: {error}. Write it like {{"text": "..."}}') from None
        rows = value if isinstance(value, list) else [value]
        for row in rows:
            if isinstance(row, dict):
                yield line, _flatten(row)
            else:
                yield line, {"text": row}
        previous_start = start
        start = _next_value_start(text, end)


def _next_value_start(text: str, position: int) -> int:
    gap = _BETWEEN_JSON_VALUES.match(text, position)
    assert gap  # the pattern also matches no text at all
    return gap.end()


def _flatten(row: dict[str, Any]) -> dict[str, Any]:
    """Returns an object's values by column name, with those of a wrapper such as `inputs` lifted out.

    Exports of data sets and of request logs hold the task one level down.
    """
    cells = {_column_name(key): cell for key, cell in row.items()}
    for wrapper in _WRAPPERS:
        if isinstance(cells.get(wrapper), dict):
            inner = cells.pop(wrapper)
            return {_column_name(key): cell for key, cell in inner.items()} | cells
    return cells


def _task(row: dict[str, Any], where: str) -> Task:
    """Makes a task of a row, or raises a TripupError that begins with `where`."""
    cells = {field: _first_cell(row, columns) for field, columns in _COLUMNS.items()}
    texts = _user_turns(cells["text"]) if isinstance(cells["text"], list) else [cells["text"]]
    if not texts or not all(isinstance(text, str) and text.strip() for text in texts):
        raise TripupError(f'{where}: the task is blank, or is not text. Put it under "text", or remove the row.')
    if re.search("[\0\ud800-\udfff]", "".join([*texts, str(cells["name"])])):
        raise TripupError(f"{where}: the task holds a character that no command line can carry. Save it as UTF-8.")
    expect = [word.lower() for word in _cell_items(cells["expect"])]
    parse_outcomes(expect, where)
    first, *turns = (text.strip() for text in texts)
    name = str(cells["name"]).strip()
    source = str(cells["source"]).strip()
    if source.lower() in ("person", "production"):
        source = source.lower()
    return Task(text=first, turns=turns, name=name, expect=expect, source=source, agents=_cell_items(cells["agents"]))


def _first_cell(row: dict[str, Any], columns: Iterable[str]) -> Any:
    """Returns the value of the first of these columns that the row has. Empty if it has none."""
    for column in columns:
        if row.get(column) is not None:
            return row[column]
    return ""


def _user_turns(messages: list[Any]) -> list[Any]:
    """Returns what the user said in a logged conversation."""
    contents = []
    for message in messages:
        if not isinstance(message, dict):
            contents.append(message)
        elif message.get("role") in ("user", "human"):
            contents.append(message.get("content"))
    return [_content_text(content) for content in contents if not _is_tool_result(content)]


def _is_tool_result(content: Any) -> bool:
    """Returns whether a message's content is only tool results, to which Anthropic's logs give the user's role."""
    return isinstance(content, list) and all(isinstance(part, dict) and "tool_use_id" in part for part in content)


def _content_text(content: Any) -> Any:
    """Joins content in parts into one text, if every part is text. Other content is returned as it is."""
    if not isinstance(content, list):
        return content
    texts = [part.get("text") for part in content if isinstance(part, dict)]
    if texts and all(texts):
        return "\n".join(map(str, texts))
    return content


def _cell_items(cell: Any) -> list[str]:
    """Returns the items of a cell that is a list, or text with `|`, `,` or `;` between them."""
    items = cell if isinstance(cell, list) else re.split(r"[|,;]", str(cell))
    return [str(item).strip() for item in items if str(item).strip()]
