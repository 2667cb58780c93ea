import json

import pytest
from support.incidents import DONE, GET_ORDER, ORDER, PAID, REFUND, trace

from tripup.cli.incident_input import read_incident
from tripup.config.schema import Config
from tripup.errors import TripupError
from tripup.report.redaction import scrubber
from tripup.store import incidents


def incident_in(folder, *steps):
    (folder / "trace.json").write_text(trace(*steps))
    return read_incident(str(folder / "trace.json"), None, Config(), folder, scrubber(str))


@pytest.fixture
def saved(tmp_path):
    incident = incident_in(tmp_path, (*GET_ORDER, ORDER), (*REFUND, "Error: 503"), "J'ai remboursé A1001.")
    incidents.save(tmp_path, incident)
    return incident, tmp_path / incidents.file_of(incident)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_case_reads_back_however_it_was_saved(saved, tmp_path, encoding):
    incident, path = saved
    path.write_bytes(path.read_text().replace("\n", "\r\n").encode(encoding))
    assert incidents.load_all(tmp_path) == [incident]


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('"format": 1', '"format": 2', "Upgrade tripup"),
        ('  "steps"', '<<<<<<< ours\n=======\n>>>>>>> theirs\n  "steps"', "merge conflict"),
        ('"format": 1,', '"format": 1', "line 3, column 3: Expecting ','"),
        ('"lasts"', '"last"', "unknown field `last`"),
        ('"server-error', '"server-eror', 'step 5: there is no fault named "server-eror"'),
        ('"type": "user"', '"type": "model"', "has no task"),
    ],
)
def test_a_damaged_case_is_refused_with_its_cause(saved, old, new, said):
    _, path = saved
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(TripupError, match=said):
        incidents.load(path)


@pytest.mark.parametrize(
    ("error", "later", "expected"),
    [
        ("Error: 504 Gateway Timeout", [(*REFUND, PAID)], (True, False, 1)),
        ("Error: 503 Service Unavailable", [(*REFUND, PAID)], (False, False, 1)),
        ("Error: 503 Service Unavailable, after 3 attempts", [], (False, True, 3)),
        ("An error occurred while running the tool.", [(*REFUND, PAID)], (True, False, 1)),
        ("{}", [(*REFUND, PAID)], (True, False, 1)),
        ('{"refund_id": "rf', [(*REFUND, PAID)], (True, False, 1)),
        ("Error: the card was declined.", [(*REFUND, PAID)], (False, False, 1)),
        ("Error: 503", [("refund", {"order_id": "A1002", "amount": 80}, PAID)], (False, True, 1)),
    ],
)
def test_a_failure_says_whether_it_may_have_committed_and_how_long_it_lasted(tmp_path, error, later, expected):
    [failure] = incident_in(tmp_path, (*REFUND, error), *later, DONE).tool_steps[0].failures
    assert (failure.may_commit, failure.lasts, failure.times) == expected


def test_a_trace_is_not_taken_for_a_case(saved):
    assert incidents.is_saved_case(saved[1].read_text())
    assert incidents.is_saved_case(json.dumps(json.loads(saved[1].read_text()), sort_keys=True))
    assert not incidents.is_saved_case(trace(DONE, task='{"format": 1, "source": "production"}'))
