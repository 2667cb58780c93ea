import json
import shutil
from pathlib import Path

import pytest
from msgspec.structs import replace
from support.filed import command, file_run, read_json, trial

TRIALS = [replace(trial("reset", "crashed" if n == 4 else "recovered", at=n), index=n) for n in range(7)]
SHARDS = ["1.json", "2.json", "3.json"]


@pytest.fixture(autouse=True)
def shards(in_a_fresh_folder):
    for number in (1, 2, 3):
        file_run(TRIALS[number - 1 :: 3], "--json", f"{number}.json", shard=f"{number}/3", planned=7)


def test_merged_shards_equal_the_whole_run(capsys):
    file_run(TRIALS, "--json", "whole.json")
    shutil.rmtree(".tripup")
    options = ["--json", "merged.json", "--html", "merged.html"]
    assert command(capsys, "merge", "3.json", "1.json", "2.json", *options)[0] == 1
    merged, whole = read_json("merged.json"), read_json("whole.json")
    assert {key for key in whole if merged[key] != whole[key]} == {"run", "started"}
    assert "hold no timelines" in Path("merged.html").read_text()
    command(capsys, "accept")
    assert command(capsys, "merge", *SHARDS)[0] == 0


def test_timelines_come_along_where_the_catalog_has_them(capsys):
    command(capsys, "merge", *SHARDS)
    assert "get_order" in command(capsys, "show", TRIALS[4].id)[1]


def test_thresholds_wait_for_the_merge(capsys):
    Path("tripup.toml").write_text('[gate]\nfail_on = []\nthresholds = [{rate = "recovery", at_most = 0.1}]')
    code, output, _ = command(capsys, "merge", *SHARDS)
    assert code == 1 and "1 threshold missed" in output


def test_the_jobs_of_a_matrix_are_joined(capsys):
    for model in ("a", "b"):
        file_run([trial("reset", model=model)], "--json", f"{model}.json")
    assert command(capsys, "merge", "a.json", "b.json", "--json", "ab.json")[0] == 0
    assert [(one["index"], one["model"]) for one in read_json("ab.json")["trials"]] == [(0, "a"), (1, "b")]
    shutil.copy("a.json", "b.json")
    assert "both hold trial" in command(capsys, "merge", "a.json", "b.json")[2]


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"shard": "1/3"}, "both shard 1/3"),
        ({"shard": "3/4"}, "different plans"),
        ({"shard": "last"}, "not I/N"),
        ({"seed": 1}, "different plans"),
        ({"build": "v2"}, "pass --build"),
        ({"trials": []}, "do not add up"),
        ({"format": 2}, "Upgrade tripup"),
        ({"started": "yesterday"}, "not a whole tripup report"),
    ],
)
def test_reports_that_do_not_belong_together_are_refused(change, said, capsys):
    Path("3.json").write_text(json.dumps(read_json("3.json") | change))
    code, _, errors = command(capsys, "merge", *SHARDS)
    assert code == 2 and said in errors


def test_a_missing_shard_cannot_pass(capsys):
    code, _, errors = command(capsys, "merge", "1.json", "3.json")
    assert code == 2 and "no report is shard 2/3" in errors
