"""What the sandbox costs, and what it makes possible."""

import os
import shutil
import sys
from statistics import median

from rig import TRIPUP, place

from tripup.demo.shop import TASK

WRITES_FILES = """
import hashlib, json, os, urllib.request
body = json.dumps({"model": "m", "messages": [{"role": "user", "content": "Hello."}]}).encode()
urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body).read()
with open("notes.txt", "a") as notes:
    print(hashlib.pbkdf2_hmac("sha256", b"work", b"salt", ROUNDS).hex(), file=notes)
print("I added the note.")
"""


def _delays(number):
    return [word for seconds in range(1, number + 1) for word in ("--fault", f"slow,on=model,at=1,seconds={seconds}")]


def _writer(here, rounds):
    (here.folder / "agent.py").write_text(WRITES_FILES.replace("ROUNDS", str(rounds)))
    return [sys.executable, "agent.py"]


def against_none(options):
    """Trials a second, from nothing, against `--other` if it is given and else against `--sandbox off`."""
    other = ([options.other], []) if options.other else (TRIPUP, ["--sandbox", "off"])
    for agent in options.agent:
        rates = [], []
        for _ in range(3):
            for found, (program, flags) in zip(rates, ((TRIPUP, []), other), strict=True):
                with place(STREAM="1") as here:
                    swept, trials = here.sweep([options.python, agent, TASK], *flags, program=program)
                found.append(len(trials) / swept.wall)
        ours, theirs = map(median, rates)
        name = agent.parent.name if agent.stem == "agent" else agent.stem
        yield f"{name}: {ours / theirs:.0%} of the rate without ({ours:.1f} against {theirs:.1f} a second); target: 90%"


def with_cores(options):
    cores, walls = sorted(os.sched_getaffinity(0)), []
    for number in (1, 2):
        os.sched_setaffinity(0, cores[:number])
        with place() as here:
            walls.append(here.sweep(_writer(here, 1_000_000), *_delays(100))[0].wall)
    os.sched_setaffinity(0, cores)
    yield f"{walls[0] / walls[1]:.2f} x as fast on two cores ({walls[1]:.1f} s against {walls[0]:.1f}); target: 1.7"


def with_files(options):
    """The time that one more trial adds, for an agent that does next to nothing."""
    costs = []
    for files in (100, 100_000):
        with place() as here:
            for number in range(files):
                (folder := here.folder / "src" / str(number // 100)).mkdir(parents=True, exist_ok=True)
                (folder / f"{number}.py").write_text("x = 1\n")
            agent = _writer(here, 1)
            here.sweep(agent, *_delays(1))
            few, many = (min(here.sweep(agent, *_delays(number))[0].wall for _ in range(3)) for number in (1, 101))
        costs.append((many - few) * 10)
    yield f"{costs[1] / costs[0]:.2f} x a trial among 100 files ({costs[1]:.0f} ms against {costs[0]:.0f}); target: 2"


def hanging(options):
    """curl keeps a timer of its own, so its wait passes in real time."""
    script = 'echo note >> notes.txt; curl -s --max-time 600 "$SHOP_URL/orders/A[1-8]"'
    if not shutil.which("curl"):
        raise SystemExit("this measure needs curl")
    walls = []
    for number in (1, 8):
        faults = [word for at in range(1, number + 1) for word in ("--fault", f"timeout,on=http:GET /orders/*,at={at}")]
        with place() as here:
            swept, trials = here.sweep(["sh", "-c", script], *faults, "--timeout", "10")
        if [trial["outcome"] for trial in trials] != ["hung"] * number:
            raise SystemExit("the trials were to hang")
        walls.append(swept.wall)
    yield f"eight take {walls[1] / walls[0]:.2f} x one ({walls[1]:.1f} s against {walls[0]:.1f}); target: about 1"
