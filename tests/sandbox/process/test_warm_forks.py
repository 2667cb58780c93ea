"""A fork of a warm interpreter behaves as a cold run of the same command does."""

import asyncio
import os
import shutil
import signal
import sys
from pathlib import Path

import pytest

from tripup.sandbox.process.commands import program_length
from tripup.sandbox.process.interfaces import Launch

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="forks only on Linux")

# Says whether it was imported by the process that uses it.
WITNESS = "import os\nPID = os.getpid()\ndef how(): return 'cold' if PID == os.getpid() else 'warm'\n"
MAIN = (
    "import os, sys, witness\nPID = os.getpid()\ndef main(): print(witness.how(), PID == os.getpid(), sys.argv[1:])\n"
)


@pytest.fixture(autouse=True)
def witness(rig):
    """Installs a library whose `how()` says whether the agent runs cold or warm."""
    rig.library("witness.py", WITNESS)


def forked(rig, command, **options):
    """Runs the command cold, and then as a fork. Returns both results."""
    cold, reason = rig.warm(command)
    assert reason is None
    return cold, rig.run(command, **options)


@pytest.mark.parametrize("form", ["script", "options", "module", "installed module", "console script", "uv"])
def test_libraries_load_once_and_the_users_code_each_time(rig, form):
    rig.file("own.py", MAIN)
    rig.file("agent.py", "import own; own.main()")
    rig.library("tool/__init__.py", MAIN)
    rig.library("tool/__main__.py", "from . import main; main()")
    rig.file("run-tool", f"#!{sys.executable}\nimport sys\nfrom tool import main\nsys.exit(main())")
    if form == "uv" and not shutil.which("uv"):
        pytest.skip("needs uv")
    program = {
        "script": [sys.executable, "agent.py"],
        "options": [sys.executable, "-X", "utf8", "-u", "agent.py"],
        "module": [sys.executable, "-m", "agent"],
        "installed module": [sys.executable, "-m", "tool"],
        "console script": ["./run-tool"],
        "uv": ["uv", "run", "--offline", "--no-project", "--python", sys.executable, "agent.py"],
    }[form]
    cold, warm = forked(rig, [*program, "a b"])
    assert (cold.stdout, warm.stdout) == ("cold True ['a b']\n", "warm True ['a b']\n")
    assert rig.run([*program, "-x", "é"]).stdout == "warm True ['-x', 'é']\n"
    assert rig.run(program, fast=False).stdout == "cold True []\n"
    rig.wait(rig.launcher.stop_forking())
    assert rig.run(program).stdout == "cold True []\n"


ENDINGS = {
    "error": "def fail(): raise ValueError('no')\nfail()",
    "error in a patched call": "import time; time.sleep('long')",
    "code": "sys.exit(7)",
    "message": "sys.exit('gave up')",
    "interrupt": "raise KeyboardInterrupt",
    "signal": "import os; os.kill(os.getpid(), 15)",
    "exit handler": "import atexit; atexit.register(print, 'bye')",
    "late thread": "import threading; threading.Timer(0.05, print, ['late']).start()",
    "unclosed file": "log = open('/dev/stdout', 'w'); log.write('buffered')",
    "finalizer": "class Last:\n    def __del__(self): print('gone')\nlast = Last()",
    "surroundings": "import os; print(__name__, __file__, sys.path, sys.orig_argv, os.getcwd(), sys.stdin.read())",
}


@pytest.mark.parametrize("ending", ENDINGS.values(), ids=ENDINGS)
def test_a_fork_ends_as_a_cold_run_does(rig, ending):
    rig.library("noisy.py", "import atexit, sys; print('hello', file=sys.stderr); atexit.register(print, 'closing')")
    cold, warm = forked(rig, rig.python(f"import sys, noisy, witness\nprint(witness.how())\n{ending}"))
    assert warm.stdout.startswith("warm\n")
    assert (warm.code, warm.stdout[4:], warm.stderr) == (cold.code, cold.stdout[4:], cold.stderr)


def test_a_url_read_at_import_reaches_each_trials_own_proxy(rig):
    rig.library("client.py", "import os; URL = os.environ['URL']")
    source = """
        import client, witness, urllib.request
        print(witness.how(), urllib.request.urlopen(client.URL + "/work/0").read())
    """
    warm = forked(rig, rig.python(source))[1]
    assert (warm.stdout, warm.connections) == ("warm b'done'\n", [])


def test_a_library_sees_the_variables_that_it_would_from_cold(rig):
    rig.library("settings.py", "import os; SEEN = os.environ.get('MODE'), os.environ.get('REGION')")
    source = """
        import os
        before = os.environ.get("MODE")
        os.environ["MODE"] = "strict"
        import settings, witness
        print(witness.how(), before, *settings.SEEN, os.environ.get("TASK"))
    """
    command = rig.python(source)
    assert forked(rig, command, env={"TASK": "two"})[1].stdout == "warm None strict None two\n"
    assert rig.run(command, env={"REGION": "eu"}).stdout == "cold None strict eu None\n"


def test_forks_share_no_random_state_but_a_seed_repeats(rig):
    rig.library("ids.py", "import random; fresh, fixed = random.Random(), random.Random(5)")
    command = rig.python("import ids, random; print(random.random(), ids.fresh.random(), ids.fixed.random())")
    cold = rig.warm(command)[0].stdout.split()
    one, again, unseeded, unseeded_again = (rig.run(command, seed=seed).stdout.split() for seed in (1, 1, None, None))
    assert one[0] == again[0] == rig.run(command, seed=1, fast=False).stdout.split()[0]
    assert unseeded[0] != unseeded_again[0]
    assert one[1] != again[1]
    assert one[2] == cold[2]


UNFORKABLE = {
    "thread": "import threading; threading.Thread(target=threading.Event().wait, daemon=True).start()",
    "process": "import subprocess; child = subprocess.Popen(['sleep', '60'])",
    "event loop": "import selectors; selector = selectors.DefaultSelector()",
    "connection": "import os, urllib.request; urllib.request.urlopen(os.environ['URL'] + '/work/0').close()",
    "own module": "import plugin",
}


@pytest.mark.parametrize("source", UNFORKABLE.values(), ids=UNFORKABLE)
def test_a_library_that_a_fork_cannot_inherit_is_imported_by_each(rig, source):
    rig.env["PYTHONPATH"] += os.pathsep + str(rig.file("plugins/plugin.py", "").parent)
    rig.library("eager.py", f"{WITNESS}{source}")
    warm = forked(rig, rig.python("import witness, eager; print(witness.how(), eager.how())"))[1]
    assert warm.stdout == "warm cold\n"


def test_too_many_such_libraries_are_a_reason_to_run_cold(rig):
    for name in "abcd":
        rig.library(f"{name}.py", UNFORKABLE["thread"])
    command = rig.python("import a, b, c, d, witness; print(witness.how())")
    assert rig.warm(command)[1].endswith(
        "importing d starts a thread, so tripup cannot load it once and reuse the process. "
        "Trials still work, but they start more slowly."
    )
    assert rig.run(command).stdout == "cold\n"


def test_a_refused_warm_up_never_runs_the_agent(rig):
    command = rig.python("open('runs', 'a').write('x')")
    rig.file("start.sh", f"#!/bin/sh\nexec '{sys.executable}' agent.py")
    assert "start Python directly" in rig.warm(["./start.sh"])[1]
    assert "start Python directly" in rig.warm([sys.executable, "-I", "agent.py"])[1]
    rig.library("fatal.py", "import os; os._exit(3)")
    rig.run(command, fast=False)
    assert "could not be imported" in rig.wait(rig.launcher.warm(rig.launch, ["fatal"]))
    assert (rig.folder / "runs").read_text() == "xxx"


def test_runs_go_on_cold_if_the_zygote_is_killed(rig):
    command = rig.python("import witness; print(witness.how(), witness.PID)")
    os.kill(int(forked(rig, command)[1].stdout.split()[1]), signal.SIGKILL)
    assert rig.run(command).stdout.startswith("cold")


def test_forks_keep_separate_clocks(rig):
    rig.library("backoff.py", "from time import monotonic, sleep")
    source = "import backoff as b, sys; t = b.monotonic(); b.sleep(int(sys.argv[1])); print((b.monotonic() - t) // 100)"
    command = rig.python(source)
    assert rig.warm([*command, "0"])[1] is None

    async def together():
        return await asyncio.gather(*(rig.start([*command, str(1000 * n)]) for n in range(6)))

    assert [result.stdout for result in rig.wait(together())] == [f"{10.0 * n}\n" for n in range(6)]


@pytest.mark.parametrize(
    ("command", "length"),
    [
        ("python3.12 -W ignore a.py -I", 4),
        ("python -um pkg x", 3),
        ("python -mpkg x", 2),
        ("python -c code x", 3),
        ("uv run --with rich --frozen python -m pkg x", 8),
        ("uv --directory app run -m pkg x", 6),
        ("uv run --no-group dev -- a.py x", 6),
        ("python", None),
        ("python -", None),
        ("python -uE a.py", None),
        ("node a.py", None),
        ("uv run sh a.py", None),
        ("uv run --unheard-of a.py", None),
        ("uv tool run a.py", None),
    ],
)
def test_the_program_is_told_from_its_arguments(command, length):
    assert program_length(Launch(command.split(), Path("/"), {"PATH": os.defpath})) == length


def test_the_next_scenario_reuses_the_zygote_unless_it_sets_other_variables(rig):
    command = rig.python("import os, sys; os.environ['MODE'] = sys.argv[1]; import witness; print(witness.PID)")
    zygotes = []
    for arguments in (["strict", "one"], ["strict", "two"], ["lax", "three"]):
        zygotes.append(forked(rig, [*command, *arguments])[1].stdout)
        rig.wait(rig.launcher.stop_forking())
    assert zygotes[0] == zygotes[1] != zygotes[2]


def test_schemas_that_the_baseline_built_are_ready_in_each_fork(rig):
    models = """
        import pydantic
        class Used(pydantic.BaseModel, defer_build=True): n: int
        class Unused(pydantic.BaseModel, defer_build=True): n: int
    """
    rig.library("models.py", models)
    source = "from models import *; print(Used.__pydantic_complete__, Unused.__pydantic_complete__, Used(n='1'))"
    cold, warm = forked(rig, rig.python(source))
    assert (cold.stdout, warm.stdout) == ("False False n=1\n", "True False n=1\n")


def test_a_warning_that_the_agent_silences_stays_silent(rig):
    rig.library("old.py", "import warnings; warnings.warn('outdated')")
    command = rig.python("import warnings; warnings.simplefilter('ignore'); import old, witness; print(witness.how())")
    warm = forked(rig, command)[1]
    assert (warm.stdout, warm.stderr) == ("warm\n", "")
