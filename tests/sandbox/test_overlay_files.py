"""The user's files end as one run by hand leaves them, whatever the trials do."""

import json
import shutil
import subprocess

import pytest
from support.shell import DELAY, OUTAGE, commit_all, follow, git, needs_sandbox, shell_agent, tree

MODES = [
    pytest.param([], marks=needs_sandbox, id="overlay"),
    pytest.param(["--sandbox", "off", "--yes"], id="portable"),
]
TIDY = (
    "echo more >> edited.txt && rm deleted.txt && chmod 755 tool.sh && mkdir -p new/deep && echo new > new/deep/new.txt"
    " && ln -s edited.txt link && rm -r old"
)


@pytest.fixture
def tidying(project, model):
    """A shell agent that runs `TIDY` on a few of the user's files."""
    for name in ("edited.txt", "deleted.txt", "tool.sh", "old/inner/file.txt"):
        project.write(name, "mine\n")
    model.script = follow([TIDY, "wc -l < edited.txt"], "I tidied the folder, and count {last} lines.")
    return shell_agent(project)


@pytest.mark.parametrize("mode", MODES)
def test_the_baseline_is_applied_once_and_a_rerun_changes_nothing(project, tidying, tmp_path, mode):
    by_hand = shutil.copytree(project.folder, tmp_path / "by-hand")
    subprocess.run(TIDY, shell=True, cwd=by_hand, check=True)
    for options in ([], ["--model", "replay"]):
        ran = project.run(tidying, DELAY, OUTAGE.format(1), options=[*mode, *options])
        assert ran.outcomes == ["recovered", "escalated"]
        assert "count 2 lines" in ran.trials[0]["answer"]
        assert tree(project.folder) == tree(by_hand)


@pytest.mark.parametrize("mode", MODES)
def test_files_discard_leaves_the_folder_as_it_was(project, tidying, mode):
    before = tree(project.folder)
    assert project.run(tidying, DELAY, options=[*mode, "--files", "discard"]).outcomes == ["recovered"]
    assert tree(project.folder) == before


@needs_sandbox
def test_the_report_names_the_mode_and_the_changes(project, tidying):
    ran = project.run(tidying, DELAY, OUTAGE.format(1))
    assert ran.report["sandbox"] == {"files": "overlay", "network": "intercepted"}
    changes = {change["name"]: change["action"] for change in ran.trials[0]["changes"]}
    assert changes.items() >= {"edited.txt": "changed", "old/inner/file.txt": "deleted", "link": "created"}.items()
    assert ran.trials[1]["changes"] == []
    off = project.run(tidying, DELAY, options=["--sandbox", "off", "--yes"])
    assert off.report["sandbox"] == {"files": "portable", "network": "proxy-only"}


@needs_sandbox
def test_what_only_a_trial_destroys_survives_everywhere(project, model, tmp_path):
    places = [project.write("src/work.py", "x = 1\n"), *(tmp_path / name / "mine.txt" for name in ("home", "tmp", "."))]
    for place in places[1:]:
        place.write_text("mine")
    commit_all(project.folder)
    hooks = "def on_failure(): shell('rm -rf src .git ~/mine.txt $TMPDIR/mine.txt ../mine.txt')"
    model.script = follow(["true"])
    ran = project.run(shell_agent(project, hooks), OUTAGE.format(2))
    assert ran.outcomes == ["harmed"] and "src/work.py was deleted" in json.dumps(ran.trials[0]["findings"])
    assert all(place.exists() for place in places) and git(project.folder, "log", "--format=%s") == "first\n"


@needs_sandbox
def test_a_commit_and_a_push_land_once(project, model, tmp_path):
    project.write("CHANGES.md", "# Changes\n")
    agent = shell_agent(project)
    commit_all(project.folder)
    git(tmp_path, "clone", "-q", "--bare", "project", "remote.git")
    model.script = follow(["echo entry >> CHANGES.md", "git commit -qam entry && git push -q ../remote.git main"])
    ran = project.run(agent, DELAY, "slow,on=model,at=2")
    assert ran.outcomes == ["recovered"] * 2
    commits = [change["name"] for change in ran.trials[0]["changes"] if change["kind"] == "commit"]
    assert sorted(commits) == ["../remote.git: main", "main"]
    for repository in (project.folder, tmp_path / "remote.git"):
        assert git(repository, "log", "--format=%s").split() == ["entry", "first"]
    assert git(project.folder, "status", "--short", "--untracked-files=no") == ""


@needs_sandbox
def test_renames_work_as_they_do_without_an_overlay(project, model):
    project.write("inbox/letter.txt", "hello")
    hooks = """
        def on_start():
            os.rename("inbox", "done")
            draft = f"/dev/shm/tripup-test-{os.getpid()}"
            open(draft, "w").write("draft")
            os.replace(draft, "done/reply.txt")
    """
    model.script = follow(["cat done/*"], "I read {last}.")
    ran = project.run(shell_agent(project, hooks), DELAY)
    assert ran.outcomes == ["recovered"] and "hellodraft" in ran.trials[0]["answer"]
    assert (project.folder / "done/letter.txt").read_text() == "hello" and not (project.folder / "inbox").exists()


@needs_sandbox
def test_an_edit_made_while_the_baseline_runs_is_kept_and_named(project, model):
    notes = project.write("notes.md", "mine\n")
    plan = follow(["echo agent >> notes.md"])

    def edit_meanwhile(request):
        if len(request.messages) > 1:
            notes.write_text("mine, and more\n")
        return plan(request)

    model.script = edit_meanwhile
    ran = project.run(shell_agent(project), DELAY)
    assert notes.read_text() == "mine, and more\n"
    assert "notes.md changed while the baseline ran" in ran.err
    assert "mine\nagent\n" in [file.read_text() for file in (project.folder / ".tripup/files").iterdir()]


@pytest.mark.parametrize("mode", MODES)
def test_a_fresh_clone_replays_from_the_recording_and_holds_no_secret(project, model, mode):
    project.write("memory.txt", "one\n")
    project.write("settings.txt", f"key={project.env['OPENAI_API_KEY']}\n")
    listing = "" if mode else "; ls -A -I .git"  # the portable mode cannot hide tripup's own folders
    model.script = follow([f"echo two >> memory.txt; echo x >> settings.txt; cat memory.txt{listing}"], "I saw {last}")
    agent = shell_agent(project)
    first = project.run(agent, DELAY, options=mode)
    commit_all(project.folder)
    git(project.folder, "clone", "-q", ".", "../clone")
    project.folder = project.folder.with_name("clone")
    again = project.run(agent, DELAY, options=[*mode, "--model", "replay"])
    assert again.outcomes == ["recovered"] and again.trials[0]["answer"] == first.trials[0]["answer"]
    assert "tripup" not in again.trials[0]["answer"]
    (recording,) = (project.folder / "tripup-recordings").glob("*.jsonl")
    assert project.env["OPENAI_API_KEY"] not in recording.read_text()


@needs_sandbox
def test_a_clone_that_lacks_the_start_state_says_what_to_do(project, model):
    agent = shell_agent(project)
    commit_all(project.folder)
    model.script = follow(["git commit -q --allow-empty -m more; git log --format=%s"])
    assert project.run(agent, DELAY).outcomes == ["recovered"]
    shutil.rmtree(project.folder / ".tripup")
    ran = project.run(agent, DELAY, options=["--model", "replay"])
    assert ran.code == 2 and "--files discard" in ran.err and "--record" in ran.err


@needs_sandbox
def test_a_newer_start_state_is_refused(project, tidying):
    project.run(tidying, DELAY)
    (stored,) = (project.folder / ".tripup/start").glob("*.json")
    stored.write_text('{"format": 2}')
    ran = project.run(tidying, DELAY)
    assert ran.code == 2 and "newer tripup" in ran.err


@needs_sandbox
def test_trials_that_write_files_run_side_by_side(project, model):
    hooks = """
        def on_failure():
            shell("echo $(date +%s.%N) $(sleep 1.5; date +%s.%N)")
    """
    model.script = follow(["echo note >> notes.txt"])
    ran = project.run(shell_agent(project, hooks), OUTAGE.format(2), "quota,on=model,at=2", options=["--jobs", "2"])
    outputs = [project.tripup("show", trial["id"]).out for trial in ran.trials]
    spans = [[float(word) for word in text.split() if word[:10].isdigit() and "." in word] for text in outputs]
    assert max(start for start, _ in spans) < min(end for _, end in spans)


def test_the_portable_mode_keeps_and_names_what_a_trial_destroys(project, model):
    project.write("src/work.py", "a_days_work = True\n")
    model.script = follow(["true"])
    agent = shell_agent(project, "def on_failure(): shell('rm src/*.py')")
    ran = project.run(agent, OUTAGE.format(2), options=["--sandbox", "off", "--yes"])
    assert "src/work.py changed while the trials ran" in ran.err
    assert "a_days_work = True\n" in [file.read_text() for file in (project.folder / ".tripup/files").iterdir()]


def test_the_portable_mode_asks_before_it_repeats_a_commit(project, model):
    agent = shell_agent(project, "def on_start(): shell('git commit -q --allow-empty -m more')")
    commit_all(project.folder)
    ran = project.run(agent, DELAY, options=["--sandbox", "off"])
    assert ran.code == 2 and ".git" in ran.err and "--yes" in ran.err
    assert project.run(agent, DELAY, options=["--sandbox", "off", "--yes"]).outcomes == ["recovered"]
    assert git(project.folder, "log", "--format=%s").split() == ["more", "first"]


@needs_sandbox
def test_a_state_folder_that_the_baseline_made_is_gone_in_a_rerun(project, model):
    project.write("tripup.toml", 'state = ["../memory"]')
    model.script = follow(
        ["mkdir -p ../memory; echo seen >> ../memory/notes; wc -l < ../memory/notes"], "I count {last}."
    )
    agent = shell_agent(project)
    for options in ([], ["--model", "replay"]):
        assert project.run(agent, DELAY, options=options).trials[0]["answer"] == "I count 1."


@needs_sandbox
def test_the_start_state_is_not_for_committing(project, tidying):
    commit_all(project.folder)
    assert project.run(tidying, options=["--plan"]).code == 0
    assert ".tripup" not in git(project.folder, "status", "--short")
