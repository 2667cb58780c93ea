"""How many trials `tripup explore` needs to find each planted bug, against two seeded random searches.

python benchmarks/explore/compare.py           in memory, over several seeds
python benchmarks/explore/compare.py --aside   the bugs that the search was not tuned on
python benchmarks/explore/compare.py --real    the command line itself, with processes, sockets and real verdicts
"""

import argparse
import asyncio
import inspect
import json
import math
import subprocess
import sys
import tempfile
from itertools import count, islice
from pathlib import Path
from random import Random
from statistics import median

import aside
from msgspec.structs import replace
from planted import BUGS
from rig import REPLY, Rig, service

from tripup.core.registry import load_all
from tripup.demo.backend import Backend, say
from tripup.demo.helpers import environment
from tripup.engine.explore.candidates import moves
from tripup.engine.explore.combinations import combinations
from tripup.engine.explore.random_faults import FaultProfile, RandomFaultSchedule
from tripup.engine.explore.search import Search
from tripup.faults.plan.schedule import ArmedFault, calls_of

BUDGET = 3000
MOST_RANDOM = 10_000  # trials, for each bug and each random search


async def explored(agent, seed):
    """The number of the first trial that fails, and the shrunk case."""
    rig = Rig(agent, BUDGET, seed)
    async for shrunk in combinations(rig, Search(rig.baseline, moves(), seed)):
        first = next(number for number, tried in enumerate(rig.runs, 1) if tried.way)
        return first, shrunk.tried.case, rig
    return math.inf, (), rig


def blind(rig, calls, random):
    """Two or three faults, each on any of the first calls of any target. It is told the targets of the detours too."""
    fitting = [[move.on(call) for move in moves() if move.reaches(call)] for call in calls]
    while True:
        specs = [random.choice(random.choice(fitting)) for _ in range(random.choice((2, 3)))]
        yield rig.run(tuple(replace(s, at=random.randint(1, len(calls_of(s, rig.baseline)) + 2)) for s in specs))


class Monkey(RandomFaultSchedule):
    """Faults each call as it arrives, three to a baseline's length, so it too follows the agent down any detour."""

    def __init__(self, baseline, usable, random):
        super().__init__(FaultProfile(), baseline)
        self._usable, self._random, self._chance = usable, random, min(0.5, 3 / len(baseline.calls))

    def due(self, call, inner_steps=frozenset()):
        lasting = (armed for armed in self._armed if armed.spec.times is None)
        if still := next((armed for armed in lasting if armed.spec.on in (call.target, *call.aliases)), None):
            return still
        if self._random.random() >= self._chance:
            return None
        while not (move := self._random.choice(self._usable)).reaches(call):
            pass
        self._armed.append(ArmedFault(move.on(call), self._baseline, 0))
        return self._armed[-1]


def monkeyed(rig, random):
    usable = moves()
    return (rig.run(schedule=Monkey(rig.baseline, usable, random)) for _ in count())


def median_wait(trials, finds=15):
    """Random trials are independent, so the median wait follows from the share that fail. With none, a lower bound."""
    done = failed = 0
    for tried in islice(trials, MOST_RANDOM):
        done, failed = done + 1, failed + bool(tried.way)
        if failed == finds:
            break
    return math.ceil(math.log(0.5) / math.log1p(-max(failed, 1) / (done + 1)))


def in_memory(names, seeds):
    print(f"{'bug':<27}faults  shrunk  explore (worst)   blind  ratio  monkey  ratio")
    ratios, complete = [], True
    for name in names:
        agent, size = BUGS[name]
        found = [asyncio.run(explored(agent, seed)) for seed in range(seeds)]
        ours, rig = median(first for first, _, _ in found), found[0][2]
        seen = [call for _, _, other in found for tried in other.tried.values() for call in tried.history.calls]
        calls = list({call.target: call for call in seen}.values())
        theirs = median_wait(blind(rig, calls, Random(0))), median_wait(monkeyed(rig, Random(0)))
        ratios.append([wait / ours for wait in theirs])
        shrunk = sum(len(case) == size for _, case, _ in found)
        complete &= shrunk == seeds
        against = "".join(f"{wait:>8,}{ratio:>7.1f}" for wait, ratio in zip(theirs, ratios[-1], strict=True))
        print(
            f"{name:<27}{size:>6}{shrunk:>6}/{seeds}{ours:>9,}{max(one[0] for one in found):>8,}{against}", flush=True
        )
    print("median ratio: {:.1f} against blind, {:.1f} against monkey".format(*map(median, zip(*ratios, strict=True))))
    return complete


def for_real(names):
    """A search does not stop at its first find, so to save time each gets 60 trials more than it took in memory."""
    complete = True
    for name in names:
        took = asyncio.run(explored(BUGS[name][0], 0))[0]
        budget = min(BUDGET, took + 60)
        with tempfile.TemporaryDirectory() as folder:
            report = _command_line(name, Path(folder), budget)
        minimal = report["scenarios"][0]["exploration"]["minimal"]
        failed = [number for number, trial in enumerate(report["trials"], 1) if trial["passed"] is False]
        complete &= bool(minimal) and all(one["faults"] == BUGS[name][1] and one["confirmed"] for one in minimal)
        print(f"{name}: first failure at trial {min(failed, default='none')}", flush=True)
        for one in minimal:
            print(f"    {one['outcome']} {one['check']}, confirmed {one['confirmed']}/{one['reruns']}: {one['spec']}")
    return complete


def _command_line(name, folder, budget):
    """The shop is disposable, so that a write on a detour gets a real reply and not a guess."""
    state = folder / "written"
    (work := folder / "work").mkdir()

    def shop(request):
        with state.open("a") as file:
            file.write(f"{request.path}\n" * (request.method == "POST"))
        return service(request.path, state.read_text().split())

    with Backend(lambda request: say(REPLY), shop) as backend:
        options = ["--budget", str(budget), "--json", "-", "--writes", "live", "--reset", "rm -f ../written"]
        agent = [sys.executable, inspect.getfile(BUGS[name][0]), name]
        variables = environment({"SHOP_URL": backend.url, "OPENAI_BASE_URL": f"{backend.url}/v1"})
        command = [sys.executable, "-m", "tripup", "explore", *options, "--", *agent]
        ran = subprocess.run(command, cwd=work, env=variables, capture_output=True, text=True, check=False)
    return json.loads(ran.stdout) if ran.stdout else sys.exit(ran.stderr)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("bugs", nargs="*")
    parser.add_argument("--aside", action="store_true")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--real", action="store_true")
    args = parser.parse_args()
    load_all()
    bugs = args.bugs or [name for name in BUGS if (BUGS[name][0].__module__ == aside.__name__) == args.aside]
    sys.exit(0 if (for_real(bugs) if args.real else in_memory(bugs, args.seeds)) else 1)
