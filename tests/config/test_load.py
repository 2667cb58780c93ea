import hashlib

import pytest

from tripup.config.load import cases_of, config_file, load_config
from tripup.core.neutral import RawResponse
from tripup.demo.backend import Backend, say
from tripup.engine.settings import jobs_of
from tripup.errors import TripupError

GOOD = '[[agent]]\ncommand = "python agent.py"\n\n[[task]]\ntext = "Café"\n\n[[fault]]\nname = "rate-limit"\nat = 2\n'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_files_as_windows_saves_them(tmp_path, encoding):
    (tmp_path / "tripup.toml").write_bytes(GOOD.replace("\n", "\r\n").encode(encoding))
    config = load_config(tmp_path)
    assert jobs_of(config, [])[0].command == ["python", "agent.py", "Café"]
    assert str(cases_of(config)[0][0]) == "rate-limit,at=2"


def test_pyproject_and_single_items(tmp_path):
    (tmp_path / "pyproject.toml").write_text(
        '[tool.tripup]\nreads = "tool:peek"\n[tool.tripup.agent]\ncommand = "a {task} b"'
    )
    config = load_config(tmp_path)
    assert config.reads == ["tool:peek"] and config.agent[0].words == ["a", "{task}", "b"]


@pytest.mark.parametrize(
    ("text", "is_config"),
    [
        ("# Settings could go in [tool.tripup].\n[tool.ruff]\n", False),
        ('[project]\ndescription = "see tool.tripup"\n', False),
        ("[tool.tripup-extras]\n", False),
        ("# [tool.tripup]\n[broken\n", False),
        ("[tool.tripup]\n", True),
        ("[tool]\ntripup = { reads = [] }\n", True),
    ],
)
def test_a_pyproject_is_the_config_only_if_it_has_the_table(tmp_path, text, is_config):
    (tmp_path / "pyproject.toml").write_text(text)
    assert config_file(tmp_path) == (tmp_path / "pyproject.toml" if is_config else None)


def test_a_broken_pyproject_with_the_table_is_reported(tmp_path):
    (tmp_path / "pyproject.toml").write_text("[tool.tripup]\nreads = [\n")
    with pytest.raises(TripupError, match="is not valid TOML"):
        load_config(tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("command", "comand", 'tripup.toml, line 2, agent 1: there is no key named "comand". Did you mean "command"?'),
        ("[[task]]", "[[tasks]]", 'line 4: there is no key named "tasks". Did you mean "task"?'),
        ("rate-limit", "ratelimit", 'tripup.toml, fault 1: there is no fault named "ratelimit". Did you mean "rate-limit"?'),
        ('"Café"', "5", "task 1, text: write text in quotes, not a whole number"),
        ('"Café"', "“Café”", "Use straight quotes"),
        ('text = "Café"', 'expect = "escalate"', 'Did you mean "escalated"?'),
        ("python agent.py", "python 'agent.py", "No closing quotation"),
        ("[[agent]]", 'reads = ["POST /search"]\n[[agent]]', "is not a target"),
    ],
)  # fmt: skip
def test_a_mistake_gets_its_place_and_its_fix(tmp_path, old, new, message):
    (tmp_path / "tripup.toml").write_text(GOOD.replace(old, new))
    with pytest.raises(TripupError) as error:
        load_config(tmp_path)
    assert message in str(error.value)


SUITE = b'format = 1\n[[task]]\nname = "theirs"\ntext = "Hello; rm x"\n[[fault]]\nname = "quota"\n'


def including(folder, source, command="python agent.py"):
    (folder / "tripup.toml").write_text(f'include = ["{source}"]\n[[agent]]\ncommand = "{command}"')
    return load_config(folder)


def test_a_suite_is_included_from_a_pinned_url(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    digest = hashlib.sha256(SUITE).hexdigest()
    with Backend(say, lambda request: RawResponse(200, (), (SUITE,))) as site:
        with pytest.raises(TripupError, match="not pinned"):
            including(tmp_path, f"{site.url}/suite.toml")
        with pytest.raises(TripupError, match=f"has changed.*{digest}"):
            including(tmp_path, f"{site.url}/suite.toml#sha256={'0' * 64}")
        including(tmp_path, f"{site.url}/suite.toml#sha256={digest}")
    config = including(tmp_path, f"{site.url}/suite.toml#sha256={digest}")  # now from its copy
    assert [task.name for task in config.task] == ["theirs"] and config.fault == [{"name": "quota"}]


@pytest.mark.parametrize(
    ("suite", "command", "message"),
    [
        (SUITE + b'[[agent]]\ncommand = "x"', "a", "holds only"),
        (b'plugins = ["x.py"]', "a", "holds only"),
        (SUITE.replace(b"Hello", b"-c"), "python", "option"),
        (SUITE, "sh -c 'agent {task}'", "part of a script"),
        (b"format = 2", "a", "Upgrade tripup"),
    ],
)
def test_an_included_suite_can_run_no_command(tmp_path, suite, command, message):
    (tmp_path / "suite.toml").write_bytes(suite)
    with pytest.raises(TripupError, match=message):
        jobs_of(including(tmp_path, "suite.toml", command), [])
