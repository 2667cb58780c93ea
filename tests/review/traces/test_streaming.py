"""Files of any size are read through a window, with one trace in memory."""

import gzip
import json
import random
import tracemalloc

import pytest
from review.traces.test_readers import CHAT, LINE, chat_span

from tripup.review.traces.containers import text_window
from tripup.review.traces.files import read_files, read_traces
from tripup.review.traces.trace import Trace


def traces(count):
    return [{"id": f"t{number}", "messages": CHAT} for number in range(count)]


def spans(count):
    """Two spans for each trace, far apart."""
    steps = (CHAT[:2], CHAT)
    return [
        {"traceId": f"t{n}", "spanId": f"s{len(one)}", "attributes": chat_span(one)}
        for one in steps
        for n in range(count)
    ]


LAYOUTS = {
    "lines": lambda count: "\n".join(map(json.dumps, traces(count))),
    "array": lambda count: json.dumps(traces(count)),
    "wrapped": lambda count: json.dumps({"meta": {"page": 1}, "data": traces(count)}, indent=2),
    "otlp": lambda count: json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans(count)}]}]}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_size_of_the_window_changes_nothing(monkeypatch, layout):
    text = LAYOUTS[layout](30)
    whole = list(read_traces("file", text))
    assert [trace.id for trace in whole] == [f"t{number}" for number in range(30)]
    for size in random.Random(1).sample(range(100, 3000), 6):
        monkeypatch.setattr(text_window, "WINDOW", size)
        assert list(read_traces("file", text)) == whole


@pytest.mark.parametrize("layout", ["array", "otlp"])
def test_memory_does_not_grow_with_the_file(monkeypatch, tmp_path, layout):
    monkeypatch.setattr(text_window, "WINDOW", 4096)
    peaks = []
    for count in (30, 30, 300):
        (tmp_path / "file").write_text(LAYOUTS[layout](count))
        tracemalloc.start()
        assert sum(isinstance(found, Trace) for found in read_files([str(tmp_path / "file")])) == count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 4 * peaks[1]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_file_that_is_cut_anywhere_says_so(layout):
    text = LAYOUTS[layout](3)
    for end in random.Random(2).sample(range(1, len(text)), 40):
        if not text[:end].rstrip().endswith("]}") or layout != "lines":
            assert not all(isinstance(found, Trace) for found in read_traces("file", text[:end])), text[:end]


def test_damage_in_a_list_costs_one_trace():
    rows = LAYOUTS["wrapped"](3).splitlines()
    at = next(at for at, row in enumerate(rows) if '"t1"' in row)
    rows[at] = "<<<<<<< HEAD"
    first, unread, last = read_traces("file", "\n".join(rows))
    assert (first.id, unread.line, last.id) == ("t0", at, "t2")


def test_gzip_and_a_table_with_a_short_row(tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress(LINE.encode()))
    cell = json.dumps(CHAT).replace('"', '""')
    (tmp_path / "b.csv").write_text(f'id;messages\r\nt0;"{cell}"\r\nt1\r\n', "utf-8-sig")
    zipped, row, short = read_files([str(tmp_path / "a.gz"), str(tmp_path / "b.csv")])
    assert (zipped.id, row.id, short.line) == ("a.gz:1", "t0", 3)
