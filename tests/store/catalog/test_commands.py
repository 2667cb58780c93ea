import json
import sqlite3
from pathlib import Path

import pytest
from support.filed import command, events, file_run, history, report, trial

from tripup.store.catalog.store import Catalog

REFUNDS = "http:POST /refunds"


def three_builds():
    for build, reset, lost in (
        ("v1", "recovered", "harmed"),
        ("v2", "crashed", "harmed"),
        ("v3", "recovered", "harmed"),
    ):
        file_run([trial("reset", reset), trial("reset", at=2), trial("lost-reply", lost, on=REFUNDS)], build=build)


def rows(capsys, *filters):
    return {row["fault"]: row for row in json.loads(command(capsys, "catalog", *filters, "--json")[1])["rows"]}


def seen(row):
    return row["first_seen"], row["last_seen"], row["fixed_in"]


def test_the_catalog_says_when_each_failure_came_and_went(capsys):
    three_builds()
    found = rows(capsys)
    assert seen(found["reset"]) == ("v2", "v2", "v3")
    assert seen(found["lost-reply"]) == ("v1", "v3", None)
    lines = [line.split() for line in command(capsys, "catalog")[1].splitlines()]
    assert lines[1][:6] == ["lost-reply", "POST", "/refunds", "harmed", "harmed", "harmed"]
    assert lines[2][:9] == ["reset", "model", "recovered", "crashed", "1/2", "recovered", "v2", "v2", "v3"]


@pytest.mark.parametrize("later", [trial("reset", at=2), trial("reset", "inconclusive")], ids=["not tried", "unjudged"])
def test_a_failure_is_fixed_only_when_that_case_passes(later, capsys):
    file_run([trial("reset", "crashed")], build="v1")
    file_run([later], build="v2")
    assert seen(rows(capsys)["reset"]) == ("v1", "v1", None)


def test_a_lasting_fault_has_a_row_of_its_own_under_its_own_name(capsys):
    lasting = trial("reset", "crashed", at=2)
    lasting.faults[0].times = None
    file_run([trial("reset"), lasting])
    found = json.loads(command(capsys, "catalog", "--json")[1])["rows"]
    assert [(row["fault"], row["label"]) for row in found] == [("reset", "reset (lasting)"), ("reset", "reset")]


def test_a_failure_that_comes_back_is_not_fixed(capsys):
    three_builds()
    file_run([trial("reset", "hung")], build="v4")
    assert seen(rows(capsys)["reset"]) == ("v2", "v4", None)


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        (["--fault", "lost-*"], {"lost-reply"}),
        (["--fault", "connection"], {"lost-reply", "reset"}),
        (["--on", "POST /refunds"], {"lost-reply"}),
        (["--on", "model"], {"reset"}),
        (["--failing"], {"lost-reply"}),
        (["--outcome", "crashed"], {"reset"}),
        (["--outcome", "crashed", "--build", "v3"], set()),
        (["--agent", "other"], set()),
    ],
)
def test_filters(filters, expected, capsys):
    three_builds()
    assert set(rows(capsys, *filters)) == expected


def test_a_misspelt_filter_gets_the_nearest_name(capsys):
    three_builds()
    assert 'Did you mean "crashed"?' in command(capsys, "catalog", "--outcome", "crash")[2]
    assert 'Did you mean "v3"?' in command(capsys, "catalog", "--build", "v33")[2]


def test_builds_and_rates(capsys):
    three_builds()
    builds = json.loads(command(capsys, "catalog", "--builds", "--json")[1])["builds"]
    assert [build["label"] for build in builds] == ["v1", "v2", "v3"]
    assert builds[0]["fingerprint"]["s1"]["models"] == ["m-1"]
    assert "1/3 (6-80%)" in command(capsys, "catalog", "--rates", "--build", "v2")[1]


def builds_left():
    with Catalog.open(Path()) as catalog:
        return [run.build for run in catalog.runs()]


@pytest.mark.parametrize(
    ("options", "left"),
    [
        ([], ["v1", "v2", "v3"]),
        (["--keep", "1"], ["v3"]),
        (["--keep", "5"], ["v1", "v2", "v3"]),
        (["--keep", "0", "--dry-run"], ["v1", "v2", "v3"]),
        (["--build", "v2"], ["v1", "v3"]),
        (["--older-than", "100000"], ["v1", "v2", "v3"]),
        (["--older-than", "1", "--keep", "2"], ["v2", "v3"]),
    ],
)
def test_prune(options, left, capsys):
    three_builds()
    assert command(capsys, "prune", *options)[0] == 0
    assert builds_left() == left


def test_prune_gives_the_space_back(capsys):
    file_run([trial("reset", at=number) for number in range(300)])
    before = Path(".tripup/catalog.db").stat().st_size
    assert command(capsys, "prune", "--keep", "-1")[0] == 2
    command(capsys, "prune", "--keep", "0")
    assert Path(".tripup/catalog.db").stat().st_size < before / 4


@pytest.fixture
def move(tmp_path, monkeypatch):
    (tmp_path / "other").mkdir()
    return lambda: monkeypatch.chdir(tmp_path / "other")


def test_an_export_carries_everything_and_imports_once(move, capsys):
    three_builds()
    with Catalog.open(Path()) as catalog:
        catalog.notes.put("review", "a", {"by": "me"})
    views = (["catalog", "--json"], ["catalog", "--builds", "--json"], ["show", trial("reset").id, "--build", "v2"])
    before = [command(capsys, *view) for view in views]
    command(capsys, "export", "all.db")
    move()
    assert "imported 3 runs" in command(capsys, "import", "../all.db")[1]
    assert "imported 0 runs" in command(capsys, "import", "../all.db")[1]
    assert [command(capsys, *view) for view in views] == before
    with Catalog.open(Path()) as catalog:
        assert catalog.notes.get("review", "a", dict) == {"by": "me"}


def test_one_build_or_one_report_can_be_carried(move, capsys):
    three_builds()
    file_run([trial("reset")], "--json", "report.json", build="v4", baseline=history(model="m-2"))
    command(capsys, "export", "v2.db", "--build", "v2")
    move()
    command(capsys, "import", "../v2.db", "../report.json")
    assert builds_left() == ["v2", "v4"]
    assert "was m-1 and is now m-2" in command(capsys, "diff", "v2", "v4")[1]


def test_a_run_from_elsewhere_is_never_resumed(move, capsys):
    with pytest.raises(KeyboardInterrupt):
        report([*events([trial("reset")])[:-1], KeyboardInterrupt()])
    command(capsys, "export", "all.db")
    move()
    command(capsys, "import", "../all.db")
    with Catalog.open(Path()) as catalog:
        assert len(catalog.runs()) == 1 and catalog.unfinished_run() is None


def edit(statement):
    def apply(path):
        with sqlite3.connect(path) as connection:
            connection.execute(statement)
        connection.close()

    return apply


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:10_000]), "not a whole export"),
        (lambda path: path.write_text("hello"), "not a whole tripup report"),
        (Path.unlink, "cannot read"),
        (edit("PRAGMA user_version = 99"), "Upgrade tripup"),
        (edit("PRAGMA user_version = 0"), "some other database"),
        (edit("UPDATE trials SET history = x'00' WHERE run = 3"), "not a whole export"),
        (edit("UPDATE runs SET record = json_set(CAST(record AS TEXT), '$.id', '../x') WHERE number = 3"), "not an id"),
    ],
)
def test_a_bad_export_is_refused_and_adds_nothing(damage, said, move, capsys):
    three_builds()
    command(capsys, "export", "all.db")
    damage(Path("all.db"))
    move()
    code, _, errors = command(capsys, "import", "../all.db")
    assert code == 2 and said in errors
    assert builds_left() == []


def test_a_trial_from_a_report_can_be_replayed_as_an_earlier_run_here_started_it(capsys):
    file_run([trial("reset")], "--json", "report.json")
    later = json.loads(Path("report.json").read_text()) | {"run": "ci", "started": "2099-01-01T00:00:00+00:00"}
    Path("report.json").write_text(json.dumps(later))
    command(capsys, "import", "report.json")
    with Catalog.open(Path()) as catalog:
        found = catalog.find_trial(trial("reset").id)
    assert (found.run, found.settings) == ("ci", {"command": ["python", "agent.py"]})
