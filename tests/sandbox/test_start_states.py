"""Which of an agent's files go into its recording, and which start states are kept."""

import subprocess

from tripup.sandbox.contents import Edit
from tripup.sandbox.places import Places
from tripup.sandbox.start import StartStates
from tripup.sandbox.start_pruning import pruning_start_states
from tripup.store.recording.file import ScenarioFacts


def test_an_ignored_file_with_a_non_ascii_name_stays_out_of_the_recording(tmp_path):
    project = tmp_path / "project"
    scratch = tmp_path / "scratch"
    project.mkdir()
    scratch.mkdir()
    subprocess.run(["git", "init", "-q"], cwd=project, check=True)
    (project / ".gitignore").write_text("données.txt\n", encoding="utf-8")
    edits = []
    for name, text in {"données.txt": "ignored", "résumé.txt": "shared"}.items():
        path = project / name
        path.write_text(text)
        edits.append(Edit(str(path), before=str(path), after=None))
    facts = ScenarioFacts()
    states = StartStates(project / ".tripup", scratch, Places(project, tmp_path / "home", []))
    states.save(edits, facts, hide=str)
    assert list(facts.contents.values()) == ["shared"]


def record(root, folder, state):
    (root / ".tripup/start").mkdir(exist_ok=True)
    (root / ".tripup/start" / state).touch()
    (root / folder).mkdir(exist_ok=True)
    (root / folder / "agent.jsonl").write_text(f'{{"start":"{state.partition(".")[0]}"}}')


def test_a_start_state_goes_once_no_recording_in_any_folder_names_it(tmp_path):
    for folder, state in [("one", "1111.dump"), ("two", "2222.json"), ("one", "3333.json")]:
        with pruning_start_states(tmp_path, tmp_path / folder):
            record(tmp_path, folder, state)
    assert {path.name for path in (tmp_path / ".tripup/start").iterdir()} == {"2222.json", "3333.json"}


def test_the_start_state_of_a_run_that_is_still_recording_stays(tmp_path):
    with pruning_start_states(tmp_path, tmp_path / "slow"):
        with pruning_start_states(tmp_path, tmp_path / "quick"):
            record(tmp_path, "quick", "1111.json")
            (tmp_path / ".tripup/start/2222.json").touch()
        assert (tmp_path / ".tripup/start/2222.json").exists()
