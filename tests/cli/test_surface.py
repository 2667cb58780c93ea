"""What users may rely on from release to release. Add to these lists; never take from them."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import tripup
from tripup.cli.main import SUMMARIES, main

NAMES = "Evidence Finding Hit Outcome Report Return Trial TripupError World check contract fault run tool"
COMMANDS = """
    accept approvals approve catalog completion demo deny diff doctor explore export faults fidelity gate grade import
    init mcp merge proxy prune publish replay reproduce rescue resume review run runbook show soak verify view webmcp
"""


def test_the_public_names_are_kept():
    assert tripup.__all__ == NAMES.split()
    assert [getattr(tripup, name).__name__ for name in tripup.__all__] == NAMES.split()


def test_the_commands_are_kept():
    assert sorted(SUMMARIES) == COMMANDS.split()


def test_the_overview_starts_with_run(capsys):
    assert main([]) == 0
    listed = [line.split()[0] for line in capsys.readouterr().out.splitlines() if line.startswith("  ")]
    assert listed[0] == "run"
    assert sorted(listed) == COMMANDS.split()


@pytest.mark.parametrize("command", COMMANDS.split())
def test_each_command_has_help(command, capsys):
    with pytest.raises(SystemExit) as exit:
        main(["help", command])
    assert exit.value.code == 0
    assert capsys.readouterr().out.startswith(f"usage: tripup {command}")


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("tripup re", "replay review reproduce rescue resume"),
        ("tripup run --jun", "--junit"),
        ("tripup run --fault lost-", "lost-reply"),
        ("tripup gate --risk ", "low medium high critical"),
        ("tripup demo ro", "rollback"),
        ("tripup run -- python --jun", ""),
    ],
)
def test_completion(line, offered, capsys, monkeypatch):
    monkeypatch.setenv("COMP_LINE", line)
    assert main(["completion", "--", "tripup", line.split(" ")[-1], "tripup"]) == 0
    assert capsys.readouterr().out.split() == offered.split()


def test_bash_takes_the_line_that_sets_completion_up():
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    shown = subprocess.check_output(["bash", "-c", 'eval "$(tripup completion)"; complete -p'], env=env, text=True)
    assert "-C 'tripup completion --' tripup" in shown
