"""Imports a framework once, and forks an agent for each line of standard input, since imports cost most of a run.

It runs in the agent's environment: `preloaded.py agent.py TASK`. A line is JSON, with a `folder` and its `variables`.
The agent's `pid`, `out`, `err` and exit `code` are written beside that folder.
"""

import ast
import json
import os
import runpy
import sys
from pathlib import Path


def publish(file, number):
    file.with_suffix(".new").write_text(str(number))
    file.with_suffix(".new").rename(file)


def become_agent(folder, variables):
    os.setpgid(0, 0)
    os.chdir(folder)
    os.environ.update(variables)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for number, name in ((1, "out"), (2, "err")):
        os.dup2(os.open(folder.parent / name, os.O_WRONLY | os.O_CREAT), number)
    publish(folder.parent / "pid", os.getpid())
    runpy.run_path(str(folder / sys.argv[0]), run_name="__main__")
    sys.exit()


sys.argv.pop(0)
source = ast.parse(Path(sys.argv[0]).read_text())
source.body = [node for node in source.body if isinstance(node, ast.Import | ast.ImportFrom)]
exec(compile(source, sys.argv[0], "exec"), {})
for line in sys.stdin:
    asked = json.loads(line)
    folder = Path(asked["folder"])
    if os.fork() == 0:
        agent = os.fork()
        if agent == 0:
            become_agent(folder, asked["variables"])
        publish(folder.parent / "code", os.waitstatus_to_exitcode(os.waitpid(agent, 0)[1]))
        os._exit(0)
