"""A user's own faults and checks, and the reference."""

import json
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tripup import TripupError
from tripup.core import registry
from tripup.demo.helpers import agent_command
from tripup.demo.shop import TASK
from tripup.faults.base import FAULTS

DOCS = Path(__file__).parents[2] / "docs"
EXAMPLE = re.search(r"```python\n(.*?)```", (DOCS / "extending.md").read_text(), re.S)[1]


def test_the_example_in_the_docs_works(project, shop):
    project.write("tripup.toml", 'plugins = ["chaos.py"]')
    broken = '\n@fault("broken", sweep=())\ndef broken(hit):\n    return hit.data["nope"]\n'
    project.write("chaos.py", EXAMPLE + broken)
    agent = [*agent_command("careful"), TASK]
    ran = project.run(agent, "in-cents", "in-cents,factor=2")
    assert ran.outcomes == ["harmed", "misled"]
    assert "refund-cap" in ran.checks(0) - ran.checks(1) and "refunded 14999" in str(ran.trials[0]["findings"])
    assert "in-cents" in project.run(agent, options=["--plan"]).out
    line = (EXAMPLE + broken).count("\n")
    assert f"KeyError: 'nope' (chaos.py, line {line})" in project.run(agent, "broken").err


def test_an_installed_distribution_adds_its_own(project, tmp_path):
    files = {
        "acme_chaos.py": EXAMPLE,
        "acme_chaos-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: acme-chaos\nVersion: 1\n",
        "acme_chaos-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "acme_chaos-1.dist-info/entry_points.txt": "[tripup.plugins]\nacme = acme_chaos\n",
        "acme_chaos-1.dist-info/RECORD": "",
    }
    with zipfile.ZipFile(wheel := tmp_path / "acme_chaos-1-py3-none-any.whl", "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    install = ["-m", "pip", "install", "-q", "--no-index", "--no-deps", "--target", tmp_path / "site", wheel]
    subprocess.run([sys.executable, *install], check=True, capture_output=True)
    env = {"PYTHONPATH": str(tmp_path / "site")}
    listed = {entry["name"]: entry for entry in json.loads(project.tripup("faults", "--json", env=env).out)}
    assert (listed["in-cents"]["source"], listed["quota"]["source"]) == ("acme_chaos", "tripup")
    (tmp_path / "site" / "acme_chaos.py").write_text("import not_there")
    assert "Mend or uninstall acme-chaos" in project.tripup("faults", env=env).err


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("@fault\ndef f(hit): ...", "needs a name in lower case"),
        ("@fault('quota')\ndef f(hit): ...", 'already a fault named "quota", from tripup'),
        ("@check('hung')\ndef f(evidence): ...", 'already a check named "hung"'),
        ("@fault('f', seams=['htp'])\ndef f(hit): ...", 'Did you mean "http"? (chaos.py, line 2)'),
        ("@fault('f', options={'at': 1})\ndef f(hit): ...", 'every fault has the key "at"'),
        ("def f(:", "SyntaxError"),
        ("raise SystemExit(0)", "SystemExit"),
    ],
)
def test_a_bad_plugin_is_refused(project, source, message):
    with pytest.raises(TripupError) as raised:
        registry.load_all([project.write("chaos.py", f"from tripup import check, fault\n{source}")])
    assert message in str(raised.value)


def test_one_projects_plugins_do_not_reach_the_next(project):
    registry.load_all([project.write("chaos.py", EXAMPLE)] * 2)
    assert "in-cents" in FAULTS
    registry.load_all([])
    assert "in-cents" not in FAULTS


def test_the_reference_is_current(project):
    written = project.tripup("faults", "--markdown").out
    assert written == (DOCS / "faults.md").read_text(), "run: tripup faults --markdown > docs/faults.md"


def test_one_fault_is_described(project):
    assert "how=renamed|retyped|nested|gone" in project.tripup("faults", "schema-drift").out
    assert 'Did you mean "stale"?' in project.tripup("faults", "stail").err
