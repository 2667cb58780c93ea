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
from itertools import islice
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
from tripup.engine.explore.candidates import candidate_faults
from tripup.engine.explore.combinations import combinations
from tripup.engine.explore.random_faults import FaultProfile, RandomFaultSchedule
from tripup.engine.explore.search import Search
from tripup.faults.plan.schedule import ArmedFault, calls_of

BUDGET = 3000
SPARE_TRIALS = 60  # that a real search gets, beyond those that it took in memory
MOST_RANDOM = 10_000  # trials, for each bug and each random search


async def explored(agent, seed):
    """Searches an agent in memory. Returns the number of the first trial that fails, the shrunk case, and the rig."""
    rig = Rig(agent, BUDGET, seed)
    async for shrunk in combinations(rig, Search(rig.baseline, candidate_faults(), seed)):
        first = next(number for number, result in enumerate(rig.runs, 1) if result.signature)
        return first, shrunk.result.case, rig
    return math.inf, (), rig


def blind_trials(rig, calls, random):
    """Yields trials of two or three faults, each on any of the first calls of any target, those of detours included."""
    fitting = []
    for call in calls:
        fitting.append([candidate.aimed_at(call) for candidate in candidate_faults() if candidate.reaches(call)])
    while True:
        specs = [random.choice(random.choice(fitting)) for _ in range(random.choice((2, 3)))]
        case = [replace(spec, at=random.randint(1, len(calls_of(spec, rig.baseline)) + 2)) for spec in specs]
        yield rig.run(tuple(case))


class Monkey(RandomFaultSchedule):
    """Faults each call as it arrives, three to a baseline's length, so it too follows the agent down any detour."""

    def __init__(self, baseline, candidates, random):
        super().__init__(FaultProfile(), baseline)
        self._candidates = candidates
        self._random = random
        self._chance = min(0.5, 3 / len(baseline.calls))

    def due(self, call, inner_steps=frozenset()):
        for armed in self._armed:
            if armed.spec.times is None and armed.spec.on in (call.target, *call.aliases):
                return armed
        if self._random.random() >= self._chance:
            return None
        candidate = self._random.choice(self._candidates)
        while not candidate.reaches(call):
            candidate = self._random.choice(self._candidates)
        self._armed.append(ArmedFault(candidate.aimed_at(call), self._baseline, 0))
        return self._armed[-1]


def monkey_trials(rig, random):
    """Yields trials under a `Monkey`, without end."""
    candidates = candidate_faults()
    while True:
        yield rig.run(schedule=Monkey(rig.baseline, candidates, random))


def median_wait(trials, finds=15):
    """Returns the median number of random trials until one fails, or a lower bound if none does.

    The trials are independent, so it follows from the share that fail.
    """
    done = failed = 0
    for result in islice(trials, MOST_RANDOM):
        done += 1
        failed += bool(result.signature)
        if failed == finds:
            break
    return math.ceil(math.log(0.5) / math.log1p(-max(failed, 1) / (done + 1)))


def one_call_per_target(rigs):
    """Returns a call of each target that any trial of these rigs reached."""
    calls = {}
    for rig in rigs:
        for result in rig.results.values():
            calls |= {call.target: call for call in result.history.calls}
    return list(calls.values())


def in_memory(names, seeds):
    """Prints the comparison for these bugs. Returns whether each shrank to its planted size or less on every seed."""
    print(f"{'bug':<27}faults  shrunk  explore (worst)   blind  ratio  monkey  ratio")
    ratios = []
    complete = True
    for name in names:
        agent, size = BUGS[name]
        firsts, cases, rigs = zip(*(asyncio.run(explored(agent, seed)) for seed in range(seeds)), strict=True)
        ours = median(firsts)
        theirs = [
            median_wait(blind_trials(rigs[0], one_call_per_target(rigs), Random(0))),
            median_wait(monkey_trials(rigs[0], Random(0))),
        ]
        ratios.append([wait / ours for wait in theirs])
        shrunk = sum(0 < len(case) <= size for case in cases)
        complete &= shrunk == seeds
        against = "".join(f"{wait:>8,}{wait / ours:>7.1f}" for wait in theirs)
        print(f"{name:<27}{size:>6}{shrunk:>6}/{seeds}{ours:>9,}{max(firsts):>8,}{against}", flush=True)
    print("median ratio: {:.1f} against blind, {:.1f} against monkey".format(*map(median, zip(*ratios, strict=True))))
    return complete


def for_real(names):
    """Runs the command line on these bugs. Returns whether each was confirmed, at its planted size or less."""
    complete = True
    for name in names:
        agent, size = BUGS[name]
        took, _, _ = asyncio.run(explored(agent, 0))
        budget = min(BUDGET, took + SPARE_TRIALS)  # to save time, since a search does not stop at its first find
        with tempfile.TemporaryDirectory() as folder:
            report = _command_line(name, Path(folder), budget)
        minimal = report["scenarios"][0]["exploration"]["minimal"]
        failed = [number for number, trial in enumerate(report["trials"], 1) if trial["passed"] is False]
        complete &= bool(minimal) and all(one["faults"] <= size and one["confirmed"] for one in minimal)
        print(f"{name}: first failure at trial {min(failed, default='none')}", flush=True)
        for one in minimal:
            print(f"    {one['outcome']} {one['check']}, confirmed {one['confirmed']}/{one['reruns']}: {one['spec']}")
    return complete


def _command_line(name, folder, budget):
    """Runs `tripup explore` on a bug, and returns its report. Writes are live, so one on a detour gets a true reply."""
    state = folder / "written"
    work = folder / "work"
    work.mkdir()

    def shop(request):
        with state.open("a") as file:
            if request.method == "POST":
                file.write(f"{request.path}\n")
        return service(request.path, state.read_text().split())

    with Backend(lambda request: say(REPLY), shop) as backend:
        options = ["--budget", str(budget), "--json", "-", "--writes", "live", "--reset", "rm -f ../written"]
        agent = [sys.executable, inspect.getfile(BUGS[name][0]), name]
        variables = environment({"SHOP_URL": backend.url, "OPENAI_BASE_URL": f"{backend.url}/v1"})
        command = [sys.executable, "-m", "tripup", "explore", *options, "--", *agent]
        ran = subprocess.run(command, cwd=work, env=variables, capture_output=True, text=True, check=False)
    if not ran.stdout:
        sys.exit(ran.stderr)
    return json.loads(ran.stdout)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("bugs", nargs="*")
    parser.add_argument("--aside", action="store_true")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--real", action="store_true")
    args = parser.parse_args()
    load_all()
    bugs = args.bugs or [name for name in BUGS if (BUGS[name][0].__module__ == aside.__name__) == args.aside]
    all_found = for_real(bugs) if args.real else in_memory(bugs, args.seeds)
    sys.exit(0 if all_found else 1)
