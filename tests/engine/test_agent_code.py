"""The fingerprint covers the code that an agent loads, in Python, Node and the shell."""

import shutil
import sys

import pytest
from support.agents import script


def code_of(project, command):
    ran = project.run(command, "slow,seconds=0.01")
    (fingerprint,) = ran.report["fingerprint"].values()
    return fingerprint["code"]


def test_python_and_the_shell_scripts_that_start_it(project, shop):
    project.write("bin/start.sh", f'. "$(dirname "$0")/settings.sh"\nexec {sys.executable} -m app\n')
    project.write("bin/settings.sh", "export ORDER=A1\n")
    project.write("app/__main__.py", script("import app.tools; http('GET', '/orders/A1'); open('made.py', 'w')"))
    project.write("app/tools.py", "import msgspec\n")
    project.write("app/unused.py", "")
    files = ["app/__main__.py", "app/tools.py", "bin/settings.sh", "bin/start.sh"]
    assert list(code_of(project, ["sh", "bin/start.sh"])) == files


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
def test_both_kinds_of_node_module(project, shop):
    project.write("agent.mjs", "import './lib/a.mjs'; debugger; await fetch(process.env.SHOP_URL + '/orders/A1');")
    project.write("lib/a.mjs", "import './b.cjs';")
    project.write("lib/b.cjs", "require('left');")
    project.write("node_modules/left/index.js", "")
    assert list(code_of(project, ["node", "agent.mjs"])) == ["agent.mjs", "lib/a.mjs", "lib/b.cjs"]
