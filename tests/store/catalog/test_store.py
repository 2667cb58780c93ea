import sqlite3
from pathlib import Path

import pytest
from msgspec.structs import replace
from support.filed import command, events, file_run, history, report, trial

from tripup.core.calls import Call, History, Seam
from tripup.core.neutral import Message, ModelRequest, Text
from tripup.errors import TripupError
from tripup.store.catalog import database
from tripup.store.catalog.store import Catalog

CATALOG = Path(".tripup/catalog.db")


def test_a_history_comes_back_as_it_was_filed():
    seen = history(order='{"note": "caf\u00e9 \U0001f600"}')
    file_run([trial("reset")], run="r", trial_history=seen)
    with Catalog.open(Path()) as catalog:
        assert catalog.history("r", 0) == seen
        assert catalog.baseline("r", "s1") == history()


def test_storage_grows_with_a_conversation_and_not_with_its_square(tmp_path, monkeypatch):
    def size(turns):
        (tmp_path / str(turns)).mkdir()
        monkeypatch.chdir(tmp_path / str(turns))
        messages = tuple(Message("user", (Text(f"turn {n} " * 100),)) for n in range(turns))
        calls = [Call(n, Seam.MODEL, "model", request=ModelRequest("m", messages[:n])) for n in range(1, turns + 1)]
        file_run([trial("reset", at=n) for n in range(5)], trial_history=History(calls=calls))
        return CATALOG.stat().st_size

    assert size(1000) < 12 * size(100)


def test_a_prefix_names_one_trial_or_says_why_not(capsys):
    file_run([trial("a", id="7c1e00000001"), trial("b", "crashed", id="7c1e00000002")])
    assert command(capsys, "show", "7C1E00000002")[1].startswith("CRASHED  trial 7c1e00000002")
    assert "Give more digits" in command(capsys, "show", "7c1e")[2]
    assert "no trial whose id starts" in command(capsys, "show", "' OR 1=1 --")[2]


def test_a_stopped_run_keeps_its_trials_and_is_completed_under_its_first_build():
    stream = events([trial("reset"), trial("timeout")], run="r")
    with pytest.raises(KeyboardInterrupt):
        report([*stream[:4], KeyboardInterrupt()], "--build", "first")
    with Catalog.open(Path()) as catalog:
        assert catalog.unfinished_run()[0] == "r"
        assert catalog.finished("r") == {(trial("reset").id, "", 0)}
    assert report([*stream[:3], *stream[4:]], "--build", "second") == 0
    with Catalog.open(Path()) as catalog:
        assert catalog.unfinished_run() is None
        assert [(run.build, len(catalog.finished(run.id))) for run in catalog.runs()] == [("first", 2)]


def test_an_older_catalog_is_migrated_and_a_newer_one_refused(monkeypatch, capsys):
    file_run([trial("reset")])
    with monkeypatch.context() as later:
        later.setattr(database, "MIGRATIONS", [*database.MIGRATIONS, ("CREATE TABLE later (x)",)])
        with Catalog.open(Path()) as catalog:
            assert catalog.database.row("SELECT count(*) FROM later") == (0,)
            assert len(catalog.runs()) == 1
    code, _, errors = command(capsys, "catalog")
    assert code == 2 and "Upgrade tripup" in errors


def overwrite_records():
    with sqlite3.connect(CATALOG) as connection:
        connection.execute("UPDATE trials SET record = x'00ff', history = x'00ff'")
    connection.close()


@pytest.mark.parametrize(
    "damage",
    [
        lambda: CATALOG.write_text("not a database, " * 100),
        lambda: CATALOG.write_bytes(CATALOG.read_bytes()[:9000]),
        lambda: CATALOG.write_bytes(CATALOG.read_bytes()[:4096].ljust(CATALOG.stat().st_size, b"\xaa")),
        overwrite_records,
    ],
    ids=["another file", "cut short", "overwritten", "bad records"],
)
@pytest.mark.parametrize("words", ["catalog", "accept", "runbook", "export x", "publish x --author me", "diff v1 v1"])
def test_a_damaged_catalog_gets_a_clear_error_and_is_left_alone(damage, words, capsys):
    file_run([trial("reset")])
    damage()
    before = CATALOG.read_bytes()
    code, _, errors = command(capsys, *words.split())
    assert code == 2 and "is damaged" in errors and "Move it aside" in errors
    assert CATALOG.read_bytes() == before


def test_a_full_disk_gets_a_clear_error_and_loses_no_finished_trial():
    file_run([trial("reset")], run="r")
    with Catalog.open(Path()) as catalog:
        catalog.database.row("PRAGMA max_page_count = 30")
        with pytest.raises(TripupError, match=r"the disk is full.*tripup prune"):
            for filed in range(1, 1000):
                catalog.put_trial("r", replace(trial("slow", at=filed), index=filed), history())
    with Catalog.open(Path()) as catalog:
        assert len(list(catalog.trials("r"))) == filed > 5


def test_commands_say_when_there_is_no_catalog(capsys):
    for words in ("catalog", "accept", "prune", "runbook", "diff a b", "export x", "show abcd"):
        code, _, errors = command(capsys, *words.split())
        assert code == 2 and "there is no catalog" in errors
    assert not Path(".tripup").exists()
