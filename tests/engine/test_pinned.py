"""Whole sweeps, against what they gave before. Run with TRIPUP_PIN=1 to accept a change that is meant."""

import os
import re
from pathlib import Path

import pytest
from support.agents import CAREFUL, FRAGILE
from support.shell import needs_sandbox

PINNED = Path(__file__).with_name("pinned")


def compare(name, text):
    if os.environ.get("TRIPUP_PIN"):
        (PINNED / name).write_text(text)
    assert text == (PINNED / name).read_text()


@needs_sandbox
@pytest.mark.parametrize(("name", "agent"), [("fragile", FRAGILE), ("careful", CAREFUL)], ids=["fragile", "careful"])
def test_a_sweep_gives_the_same_trials_and_the_same_report(project, shop, name, agent):
    ran = project.run(agent)
    lines = [
        f"{trial['id']} {trial['digest']} {trial['outcome']} {','.join(sorted(ran.checks(index)))} {trial['spec']}\n"
        for index, trial in enumerate(ran.trials)
    ]
    compare(f"{name}-trials.txt", "".join(lines))
    without_times = re.sub(r"\d+(\.\d+)? s\b", "N s", ran.out)
    compare(f"{name}-console.txt", re.sub(r"(?m)^  deviation .*\n", "", without_times))
