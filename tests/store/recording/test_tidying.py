"""What a tidied recording keeps, and in which order."""

import subprocess
from contextlib import closing, contextmanager
from random import Random

import pytest

from tripup.core.neutral import RawResponse
from tripup.store.recording.secrets import Secrets
from tripup.store.recording.store import Recording
from tripup.store.recording.tidying import tidy


def request(*turns, system="Be brief.", task="Refund A1.", model="m"):
    return (f"openai-chat {model} [false,{{}},[]]", f"system: {system}", f"user: {task}", *turns)


def add(recording, lines, reply="ok", scope="model", **known):
    return recording.add(scope, lines, RawResponse(200, (), (reply.encode(),)), Secrets(), **known)


def set_baseline(recording, *requests):
    recording.facts.order = [recording.masker.mask("model", lines).key for lines in requests]
    recording.save_facts()


@contextmanager
def run(path, folder=None):
    with closing(Recording(path, "s", folder or path.parent)) as recording:
        recording.writer.hold()
        recording.load()
        yield recording
        tidy(recording)


def replies(path):
    with run(path) as recording:
        return [entry.wire.body.decode() for entry in recording.entries]


@pytest.fixture
def path(tmp_path):
    with closing(Recording(tmp_path / "agent.jsonl", "s", tmp_path)) as recording:
        recording.begin_draft()
        add(recording, request(), "first")
        add(recording, ("POST /z",), "write z", "http:POST /z", write=True, committed=True)
        add(recording, ("POST /a",), "write a", "http:POST /a", write=True, committed=True)
        add(recording, request("tool: paid"), "second")
        set_baseline(recording, request(), request("tool: paid"))
        recording.keep_draft()
        tidy(recording)
    return recording.path


def test_the_file_is_the_same_whichever_trial_finishes_first(path):
    start, files = path.read_bytes(), set()
    for seed in range(4):
        path.write_bytes(start)
        with run(path) as recording:
            for number in Random(seed).sample(range(6), 6):
                add(recording, request(f"tool: error {number % 2}", f"tool: {number}"), seconds=seed)
                add(recording, (f"GET /{number}",), scope="http:GET /*")
        files.add(path.read_bytes())
    assert len(files) == 1


def test_writes_and_the_replies_to_one_request_keep_their_order(path):
    with run(path) as recording:
        add(recording, request("tool: on 127.0.0.1:9"), "reused", reused=True)
        add(recording, request("tool: on 127.0.0.1:1"), "asked")
    assert replies(path) == ["write z", "write a", "first", "reused", "asked", "second"]
    assert '"reused":true' in path.read_text()


def test_a_new_trial_in_another_folder_only_adds_lines_unless_it_names_the_folder(path, tmp_path):
    before = set(path.read_text().splitlines())
    with run(path, tmp_path.with_name("clone")) as recording:
        add(recording, request("tool: error"))
    assert before < set(path.read_text().splitlines())
    with run(path, tmp_path.with_name("clone")) as recording:
        add(recording, request(f"tool: no file {tmp_path.with_name('clone')}/x"))
    with run(path) as recording:
        assert recording.matching(recording.masker.mask("model", request(f"tool: no file {tmp_path}/x")))


@pytest.mark.parametrize(
    ("baseline", "kept"),
    [
        ([request(), request("tool: paid")], {"first", "second", "early", "late", "other model", "other wording"}),
        ([request(), request("tool: PAID")], {"first", "early", "other model", "other wording"}),
        ([request(task="Repay A1.")], {"other wording"}),
        ([request(system="Be kind.")], set()),
        ([request(model="n")], {"first", "second", "early", "late", "other model", "other wording"}),
    ],
    ids=["unchanged", "a result's form", "the task's template", "the system prompt", "the model"],
)
def test_only_what_an_edit_has_put_out_of_use_is_dropped(path, baseline, kept):
    with run(path) as recording:
        add(recording, request("tool: error"), "early")
        add(recording, request("tool: paid", "tool: error"), "late")
        add(recording, request("tool: error", model="large"), "other model")
        add(recording, request(task="refund a1 pls"), "other wording")
    with run(path) as recording:
        for lines in baseline:
            add(recording, lines, "new")
        set_baseline(recording, *baseline)
    assert set(replies(path)) == {"write z", "write a", "new", *kept}
    assert path.read_text().count('"type":"facts"') == 1
    assert ("Be brief." in path.read_text()) == bool(kept)


def test_the_last_of_two_runs_tidies_and_keeps_what_both_added(path):
    with run(path) as slow:
        with run(path) as quick:
            add(quick, request("tool: z"), "quick")
        add(slow, request("tool: a"), "slow")
        assert path.read_text().index("quick") < path.read_text().index("slow")
    assert replies(path)[2:] == ["first", "slow", "second", "quick"]


def merged(path, ours, theirs):
    base = path.read_bytes()
    sides = []
    for name, change in {"ours": ours, "base": lambda recording: None, "theirs": theirs}.items():
        sides.append(path.with_name(name))
        sides[-1].write_bytes(base)
        with run(sides[-1]) as recording:
            change(recording)
    path.write_bytes(
        subprocess.run(["git", "merge-file", "--union", "-p", *sides], capture_output=True, check=True).stdout
    )


def test_a_merge_of_two_branches_has_the_trials_of_both(path):
    merged(
        path,
        lambda ours: add(ours, request("tool: a"), "ours"),
        lambda theirs: add(theirs, request("tool: b"), "theirs"),
    )
    assert replies(path)[2:] == ["first", "ours", "theirs", "second"]


def test_a_merge_with_a_branch_that_edited_the_prompt_still_opens(path):
    def edit_prompt(recording):
        add(recording, request(system="Be kind."), "new")
        set_baseline(recording, request(system="Be kind."))

    merged(path, edit_prompt, lambda theirs: add(theirs, request("tool: z"), "theirs"))
    assert "new" in replies(path)
