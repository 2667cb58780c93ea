"""Reads the traces in files: records, then spans, then messages. What is not understood is reported by its line."""

import io
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import TextIO

from tripup.core.verdicts import REPORT_FORMAT
from tripup.errors import TripupError, refuse_newer
from tripup.protocols.loose_json import Json, as_dict, as_str, loads
from tripup.review.traces.containers.opening import STDIN, opened, records_in
from tripup.review.traces.containers.record import FileRecord
from tripup.review.traces.conventions.assembly import assemble
from tripup.review.traces.exports.span import Span
from tripup.review.traces.filing import Filer, LostRecord, SavedMessage, SavedTrace
from tripup.review.traces.forms.frameworks import rewritten
from tripup.review.traces.messages import read_trace
from tripup.review.traces.spool import Spool, temporary_spool
from tripup.review.traces.trace import SHAPE, NotATrace, OtherTrace, Trace, UnreadablePart

__all__ = ["STDIN", "IsAReport", "read_files", "read_text", "read_traces", "run_reported_in"]

Found = Trace | UnreadablePart | OtherTrace


class IsAReport(TripupError):
    """A file is tripup's own report of a stored run, and holds no traces."""

    def __init__(self, name: str, run: str) -> None:
        super().__init__(f"{name} is the report of a stored run. Grade it by itself.")
        self.run = run


def read_files(names: Iterable[str]) -> Iterator[Found]:
    """Yields what the files hold, in order, with only one trace in memory. A trace's spans may be in several files."""
    with temporary_spool() as spool:
        for number, name in enumerate(names):
            with opened(name) as stream:
                _file_records(spool, name, number, stream)
        yield from _with_files_of_no_agent(_traces(spool))


def read_text(name: str) -> str:
    """Returns the text of a file, or of standard input for "-", with its encoding and line ends normalised."""
    with opened(name) as stream:
        return stream.read()


def read_traces(name: str, text: str) -> Iterator[Trace | UnreadablePart]:
    """Yields each trace of an agent in a file's text, and each part that cannot be read."""
    with temporary_spool() as spool:
        _file_records(spool, name, 0, io.StringIO(text))
        found = _with_files_of_no_agent(_traces(spool))
        yield from (item for item in found if not isinstance(item, OtherTrace))


def run_reported_in(name: str, text: str) -> str:
    """Returns the id of the run if the text is one of tripup's own reports, and otherwise ""."""
    return _run_of(name, as_dict(loads(text))) if '"trials"' in text else ""


def _run_of(name: str, fields: Json) -> str:
    if not isinstance(fields.get("format"), int) or "trials" not in fields:
        return ""
    refuse_newer(name, fields["format"], REPORT_FORMAT)
    run = as_str(fields.get("run"))
    if not run:
        raise TripupError(f"{name} is a report on traces, and holds none. Give the file that it was made from.")
    return run


def _file_records(spool: Spool, name: str, number: int, stream: TextIO) -> None:
    filer = Filer(spool, name, number)
    for record in records_in(stream):
        run = _run_of(name, as_dict(record.value)) if isinstance(record, FileRecord) else ""
        if run:
            raise IsAReport(name, run)
        filer.add(record)
    if not filer.filed:
        spool.add(None, UnreadablePart(name, 1, f"it holds no trace. {SHAPE}"))


def _with_files_of_no_agent(found: Iterator[Found]) -> Iterator[Found]:
    """Yields what was found, and then a problem for each file that holds only traces of other things."""
    others: dict[str, int] = {}
    used = set()
    for item in found:
        if isinstance(item, OtherTrace):
            others.setdefault(item.file, item.line)
        else:
            used.add(item.file)
        yield item
    for name, line in others.items():
        if name not in used:
            yield UnreadablePart(
                name, line, "none of its traces calls a model or a tool, so there is nothing to grade."
            )


def _traces(spool: Spool) -> Iterator[Found]:
    for group in spool.groups():
        lost = next((item for item in group if isinstance(item, LostRecord)), None)
        items = [item for item in group if not isinstance(item, LostRecord)]
        if not items:
            continue
        head = items[0]
        if isinstance(head, UnreadablePart):
            yield head
        elif lost:
            problem = f"its trace is not whole, since line {lost.line} of {lost.file} is a part of it."
            yield UnreadablePart(head.file, head.line, problem)
        elif isinstance(head, SavedTrace):
            yield _attempt(head, partial(read_trace, head.value, f"{Path(head.file).name}:{head.line}"))
        elif isinstance(head, SavedMessage):
            yield from _conversation(items)
        else:
            for spans in _whole_traces(items):
                yield _attempt(spans[0], partial(assemble, _name_of(spans), spans))


def _name_of(spans: list[Span]) -> str:
    """Returns a trace's id. A log of calls may have none, and is then named after its last record."""
    last = spans[-1]
    return last.trace or ("" if last.id else last.name) or f"{Path(last.file).name}:{last.line}"


def _attempt(head: SavedTrace | SavedMessage | Span, read: Callable[[], Trace | None]) -> Found:
    """Returns the trace that `read` gives, with the place of its first record, or else why it gives none."""
    try:
        trace = read()
    except NotATrace as error:
        return UnreadablePart(*(error.place or (head.file, head.line)), str(error))
    if trace is None:
        return OtherTrace(head.file, head.line)
    return replace(trace, file=head.file, line=head.line)


def _conversation(lines: list[SavedMessage]) -> Iterator[Found]:
    """Yields the trace that is saved with a message on each line, unless the lines are only a session's notes."""
    head = lines[0]
    if not any(map(_says_something, lines)):
        yield OtherTrace(head.file, head.line)
        return
    found = _attempt(head, partial(read_trace, [line.value for line in lines], head.session or Path(head.file).name))
    at = _entry_named_in(found.problem) if isinstance(found, UnreadablePart) else None
    yield found if at is None else replace(found, line=lines[at].line)


def _says_something(line: SavedMessage) -> bool:
    return rewritten(as_dict(line.value)) != []


def _entry_named_in(problem: str) -> int | None:
    found = re.match(r"messages\[(\d+)\]", problem)
    return int(found[1]) if found else None


def _whole_traces(spans: list[Span]) -> list[list[Span]]:
    """Returns the spans that share a trace id as one trace, unless they are from files that each hold a whole one."""
    traces: list[list[Span]] = []
    for _, in_file in groupby(spans, key=lambda span: span.file):
        part = list(in_file)
        joined = [other for other in traces if _complete_each_other(part, other)]
        if not _ids(part):  # log records, or a trace's own row
            joined = joined[-1:]
        traces = [other for other in traces if other not in joined]
        traces.append([span for other in [*joined, part] for span in other])
    return traces


def _ids(spans: list[Span]) -> set[str]:
    return {span.id for span in spans if span.form == "span"}


def _complete_each_other(one: list[Span], other: list[Span]) -> bool:
    ours, theirs = _ids(one), _ids(other)
    if not ours or not theirs:
        return True
    missing = [{span.parent for span in spans} - _ids(spans) - {""} for spans in (one, other)]
    is_linked = bool(missing[0] & theirs or missing[1] & ours or missing[0] & missing[1])
    return is_linked and not ours & theirs
