"""Which of an agent's files go into its recording."""

import subprocess

from tripup.sandbox.contents import Edit
from tripup.sandbox.places import Places
from tripup.sandbox.start import StartStates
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
