"""Follows the guide to incidents: runs each command, looks for each line that it shows, and applies each fix."""

import json
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from tripup.demo.helpers import environment
from tripup.sandbox.support import detect

GUIDE = (Path(__file__).parents[2] / "docs" / "incident-guide.md").read_text()
SECTIONS = [section for section in GUIDE.split("\n## ") if "```diff" in section]


def lines_of(diff, sign):
    return "\n".join(line[1:] for line in diff.splitlines() if line.startswith(sign))


@pytest.mark.skipif(bool(detect().no_overlay or detect().no_interception), reason="needs the sandbox")
@pytest.mark.parametrize("section", SECTIONS, ids=lambda section: section.split()[0])
def test_an_incident_is_reproduced_fixed_and_saved_with_no_real_write(project, example, section):
    example("incidents")
    agent = project.folder / re.search(r"\w+_agent\.py", section)[0]
    codes = []
    for language, block in re.findall(r"```(console|diff)\n(.*?)```", section, re.DOTALL):
        if language == "diff":
            assert lines_of(block, "-") in agent.read_text()
            agent.write_text(agent.read_text().replace(lines_of(block, "-"), lines_of(block, "+")))
            continue
        for command, *shown in map(str.splitlines, block.split("$ python ")[1:]):
            words = ["python", *shlex.split(command)]
            ran = subprocess.run(
                words, cwd=project.folder, env=environment(project.env), capture_output=True, text=True
            )
            output = ran.stdout + ran.stderr
            assert [line for line in shown if line not in output] == [], output
            if "reproduce" in words:
                assert "writes that reached the shop: 0;" in ran.stdout
                codes.append(ran.returncode)
    assert codes == [1, 0]
    [case] = project.folder.glob("tripup-incidents/*.json")
    assert json.loads(case.read_text())["agent"] == agent.name


def test_the_guide_has_three_frameworks():
    assert len(SECTIONS) == 3
