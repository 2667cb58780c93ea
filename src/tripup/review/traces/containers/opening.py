"""Opens a file of traces as text, and yields its records, whether it holds JSON or a table."""

import csv
import gzip
import io
import json
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

from tripup.errors import TripupError
from tripup.review.traces.containers.json_records import Records, json_records
from tripup.review.traces.containers.record import DamagedRecord, FileRecord

STDIN = "-"
_GZIP = b"\x1f\x8b"
_HEAD = 4096  # bytes or characters that say what kind of file it is
_LONGEST_CELL = 2**31 - 1
# A table's first line names a column that traces have.
_HEADER = re.compile(
    r"[\s\ufeff]*(?![\s{\[\ufeff])(?:[^\n{]*[,;\t])?"
    r' *"?(?:(?:context\.)?trace[_ ]?id|messages|inputs?)"? *(?:[,;\t]|$)',
    re.I | re.M,
)


@contextmanager
def opened(name: str) -> Iterator[TextIO]:
    """Opens a file, or standard input for "-", as text with its line ends normalised. It may be gzipped."""
    try:
        with ExitStack() as stack:
            data: Any = sys.stdin.buffer if name == STDIN else stack.enter_context(Path(name).open("rb"))
            if data.peek(_HEAD).startswith(_GZIP):
                data = stack.enter_context(gzip.open(data))
            head = data.peek(_HEAD)[:_HEAD]
            encoding = json.detect_encoding(head)
            if "\0" in head.decode(encoding, "replace"):
                raise TripupError(f"{name} is not text. Give a file of JSON, JSON Lines or CSV, plain or gzipped.")
            text = io.TextIOWrapper(data, encoding, "replace")
            stack.callback(text.detach)
            yield text
    except IsADirectoryError as error:
        raise TripupError(f"{name} is a folder. Name the files in it, as in {Path(name, '*.jsonl')}.") from error
    except (OSError, EOFError, zlib.error) as error:
        raise TripupError(f"cannot read {name}: {getattr(error, 'strerror', None) or error}.") from error


def records_in(stream: TextIO) -> Records:
    """Yields the records of a stream of JSON, JSON Lines or CSV."""
    head = stream.read(_HEAD)
    if _HEADER.match(head):
        head = (head + stream.readline()).lstrip("\ufeff")
        return _rows(chain(io.StringIO(head), stream), max(",;\t", key=head.lstrip().partition("\n")[0].count))
    return json_records(head, stream)


def _column(heading: str) -> str:
    """Returns a column's key, where a heading such as "Trace ID" or "TYPE" is written for a reader."""
    is_for_a_reader = " " in heading or heading.isupper() or heading.istitle()
    return heading.lower().replace(" ", "_") if is_for_a_reader else heading


def _rows(lines: Iterator[str], delimiter: str) -> Records:
    """Yields each row of a table as an object, without its empty cells."""
    csv.field_size_limit(_LONGEST_CELL)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    columns: list[str] = []
    while True:
        line = reader.line_num + 1
        try:
            row = next(reader, None)
        except csv.Error as error:
            yield DamagedRecord(line, f"it is not CSV ({error}).")
            continue
        if row is None:
            return
        if not any(map(str.strip, row)):
            continue
        if not columns:
            columns = [_column(cell.strip()) for cell in row]
        elif len(row) < len(columns) or any(row[len(columns) :]):
            yield DamagedRecord(line, f"it has {len(row)} cells, and the header has {len(columns)}.", ",".join(row))
        else:
            cells = zip(columns, map(str.strip, row), strict=False)
            yield FileRecord(line, {column: cell for column, cell in cells if cell not in ("", "null", r"\N")})
