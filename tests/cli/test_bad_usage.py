"""A newcomer's mistakes, in an empty folder: each gets exit code 2 and its cause, and none a traceback."""

import shlex

import pytest

from tripup.cli.main import SUMMARIES, main

NEED_NOTHING = {"approvals", "completion", "demo", "doctor", "faults", "init", "view"}
MISTAKES = {
    "rnu": 'Did you mean "run"?',
    "sh agent.sh": "tripup run -- ",
    "--fault slow": "tripup run -- ",
    "run --faul=slow -- true": 'no option "--faul". Did you mean "--fault"?',
    "run --token-budget -5 -- true": "whole number from 0",
    "run --recordings junk -- true": "junk is a file",
    "run --config absent.toml": "cannot read absent.toml",
    "catalog stray": "unrecognized arguments: stray",
    "proxy --upstream shop": "write the whole URL",
    "view --port 99999": "up to 65535",
    "webmcp http://127.0.0.1:9 --wait nan": "seconds above 0",
    "grade junk": "junk is not text",
    "merge junk": "junk is not a whole tripup report",
    "import junk": "junk is not a whole tripup report",
    "diff junk junk": "junk is not a whole tripup report",
    "gate --check --result junk": "junk is not a record of the gate",
}


@pytest.fixture
def refusal(in_a_fresh_folder, tmp_path, capsys):
    (tmp_path / "junk").write_bytes(b"\xff\x00{")

    def refused(line):
        try:
            code = main(shlex.split(line))
        except SystemExit as exit:  # argparse's own
            code = exit.code
        out, err = capsys.readouterr()
        assert (code, out) == (2, "")
        return err

    return refused


@pytest.mark.parametrize("command", sorted(set(SUMMARIES) - NEED_NOTHING))
def test_a_bare_command_says_what_it_needs(command, refusal):
    said = refusal(command).splitlines()[-1]
    assert "are required" in said or "tripup " in said.removeprefix("tripup: ")


@pytest.mark.parametrize("line", MISTAKES)
def test_a_mistake_is_named(line, refusal):
    assert MISTAKES[line] in refusal(line)
