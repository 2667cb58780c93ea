import json
import os

import pytest

from tripup.cli.main import main
from tripup.demo.backend import Backend


@pytest.fixture
def here(project, monkeypatch, capsys):
    """Runs a command in this process, in the project's folder. Gives its exit code and all that it printed."""
    monkeypatch.chdir(project.folder)
    for name in [name for name in os.environ if name.lower().endswith(("_proxy", "_api_key", "_base_url"))]:
        monkeypatch.delenv(name)

    def command(*words):
        for name, value in project.env.items():
            monkeypatch.setenv(name, value)
        code = main(list(words))
        return code, "".join(capsys.readouterr())

    return command


@pytest.fixture
def grade(project, here):
    """Grades these traces. Gives the trials and the console."""

    def graded(traces, *options):
        project.write("traces.jsonl", traces)
        _, printed = here("grade", "traces.jsonl", "--json", "graded.json", *options)
        return json.loads((project.folder / "graded.json").read_text())["trials"], printed

    return graded


@pytest.fixture
def judge():
    """A model on loopback, whose `script` a test sets. `option` names it."""
    with Backend(None) as backend:
        backend.option = ("--judge", f"openai:wise-1@{backend.url}/v1")
        yield backend
