import json
import subprocess
from pathlib import Path

import pytest
from msgspec.structs import replace
from support.filed import command, events, file_run, history, report, trial

from tripup.core.calls import Call, Seam
from tripup.core.neutral import Message, ModelReply, ModelRequest, Text
from tripup.report.comparison import HEADINGS


def diff(capsys, before="a", after="b"):
    code, output, _ = command(capsys, "diff", before, after, "--json")
    return code, json.loads(output)


@pytest.mark.parametrize(
    ("before", "after", "kind"),
    [
        (["recovered"], ["crashed"], "new_failures"),
        (["inconclusive"], ["crashed"], "first_judged"),
        (["crashed"], ["harmed"], "worse"),
        (["harmed", "duplicate-effect"], ["harmed", "wrong-effect"], "worse"),
        (["crashed"], ["escalated"], "fixed"),
        (["harmed"], ["crashed"], "changed"),
        (["recovered"], ["escalated"], "changed"),
        (["crashed"], ["inconclusive"], "changed"),
        (["crashed"], ["crashed"], None),
    ],
)
def test_each_kind_of_change(before, after, kind, capsys):
    file_run([trial("reset", *before), trial("slow")], "--json", "a.json", build="a")
    file_run([trial("slow"), trial("reset", *after)], "--json", "b.json", build="b")
    for names in (("a", "b"), ("a.json", "b.json"), ("a.json", "b")):
        code, found = diff(capsys, *names)
        moved = {name: [one["id"] for one in found[name]] for name in HEADINGS}
        assert {name: ids for name, ids in moved.items() if ids} == ({kind: [trial("reset").id]} if kind else {})
        assert code == {"new_failures": 1, "worse": 1, "first_judged": 3}.get(kind, 0)


def test_a_case_that_was_not_tried_again_is_not_called_fixed(capsys):
    file_run([trial("reset", "crashed"), trial("slow")], build="a")
    file_run([trial("slow"), trial("empty", "silent")], build="b")
    code, output, _ = command(capsys, "diff")
    assert code == 3 and "0 regressions, 0 fixed, 1 failing with no earlier result" in output
    assert "not tried" in output and "1 tried only in a, of which 1 failed" in output


def test_a_build_is_the_latest_word_on_each_case(capsys):
    file_run([trial("reset"), trial("slow")], build="a")
    file_run([trial("reset", "crashed"), trial("slow", "hung")], build="b")
    file_run([trial("reset")], build="b")
    assert [one["after"] for one in diff(capsys)[1]["new_failures"]] == ["hung"]


def test_a_case_that_varies_is_marked_flaky(capsys):
    file_run([trial("reset")], build="a")
    file_run([trial("reset"), trial("reset", "silent", repeat=1), trial("reset", repeat=2)], build="b")
    assert "silent (flaky, 1 of 3)" in command(capsys, "diff", "a", "b")[1]


@pytest.mark.parametrize(
    ("change", "kinds"),
    [
        ({}, []),
        ({"model": "m-2"}, ["model"]),
        ({"prompt": "You refund orders, politely."}, ["prompt"]),
        ({"task": "Be brief. Refund A1001."}, ["prompt"]),
        ({"schema": {"type": "object", "required": ["id"]}}, ["tool-schema"]),
        ({"order": '{"id": "A1001", "total": "149.99"}'}, ["reply-shape"]),
        ({"order": '{"id": "A1001", "total": 20}'}, ["content"]),
    ],
)
def test_just_what_changed_beneath_is_named(change, kinds, capsys):
    file_run([trial("reset")], build="a")
    file_run([trial("reset")], build="b", baseline=history(**change))
    assert [cause["kind"] for cause in diff(capsys)[1]["causes"]] == kinds


def chain(template="Sum up: {}", notes=("Late.",), model="m", **options):
    """A step with no system prompt, which is given what a read returned."""
    asked = ModelRequest(model, (Message("user", (Text(template.format(" | ".join(notes))),)),), options=options)
    read = Call(1, Seam.HTTP, "http:GET /notes", result=json.dumps({"notes": notes}))
    later = Call(2, Seam.MODEL, "model", request=asked, reply=ModelReply(model="m-1"))
    return replace(history(), calls=[*history().calls, read, later])


@pytest.mark.parametrize(
    ("change", "kinds"),
    [
        ({"template": "Sum up, and be kind: {}"}, ["prompt"]),
        ({"notes": ("It came early.", "The box was wet.")}, ["content"]),
        ({"model": "m-mini"}, ["model"]),
        ({"temperature": 1.2}, ["model"]),
        ({"user": "someone-else"}, []),
    ],
)
def test_a_later_steps_instructions_and_settings_count_and_its_data_does_not(change, kinds, capsys):
    file_run([trial("reset")], build="a", baseline=chain())
    file_run([trial("reset")], build="b", baseline=chain(**change))
    assert [cause["kind"] for cause in diff(capsys)[1]["causes"]] == kinds


def test_clock_readings_and_random_ids_are_no_change(capsys):
    for build, day, key in (("a", "2026-03-01T10:00:00Z", "0" * 32), ("b", "2026-03-02T11:30:05Z", "f" * 32)):
        seen = history(prompt=f"It is {day}.", order=json.dumps({"request": key}))
        file_run([trial("reset")], build=build, baseline=seen)
    assert diff(capsys)[1]["causes"] == []


def test_cases_stay_matched_when_the_task_is_reworded(capsys):
    file_run([trial("reset", "crashed"), trial("slow")], build="a")
    renamed = [trial("reset", "crashed", id="1" * 12, scenario="s2"), trial("slow", "hung", id="2" * 12, scenario="s2")]
    stream = events(renamed, task="Please refund A1001.")
    stream[1:3] = [replace(event, scenario=replace(event.scenario, id="s2")) for event in stream[1:3]]
    report(stream, "--build", "b")
    found = diff(capsys)[1]
    assert [(one["before"], one["after"]) for one in found["new_failures"]] == [("recovered", "hung")]
    assert {cause["kind"] for cause in found["causes"]} == {"tasks"} and found["unchanged"] == 1


def test_the_default_build_is_the_commit_and_a_revision_names_it(capsys):
    git = ["git", "-c", "user.name=t", "-c", "user.email=t@example.test", "-c", "commit.gpgsign=false"]
    subprocess.run([*git, "init", "-q"], check=True)
    for outcome in ("recovered", "crashed"):
        subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", outcome], check=True)
        report(events([trial("reset", outcome)]))
    code, found = diff(capsys, "HEAD~1", "HEAD")
    assert code == 1
    assert subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).startswith(found["after"])


def test_what_cannot_be_compared_is_explained(capsys):
    file_run([trial("reset")], build="v1.0")
    assert 'Did you mean "v1.0"?' in command(capsys, "diff", "v1.0", "v1.1")[2]
    assert "there is no file a.json" in command(capsys, "diff", "a.json", "v1.0")[2]
    assert command(capsys, "diff")[0] == 2


@pytest.mark.parametrize("words", ["--json a b", "a --json b", "a b --json", "--json a.json b.json", "--json a"])
def test_json_may_stand_anywhere_and_overwrites_no_report(words, capsys):
    for build, outcome in (("a", "recovered"), ("c", "crashed"), ("b", "crashed")):
        file_run([trial("reset", outcome)], "--json", f"{build}.json", build=build)
    report = Path("a.json").read_text()
    code, output, _ = command(capsys, "diff", *words.split())
    assert (code, json.loads(output)["regressions"]) == (1, 1)
    assert Path("a.json").read_text() == report and not Path("a").exists()
    for _ in range(2):
        assert command(capsys, "diff", "--json", "out.json", "a")[0] == 1
        assert json.loads(Path("out.json").read_text())["before"] == "a"
