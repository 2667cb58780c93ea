"""Whole runs: how long they take, and whether speed changes what they find."""

import sys
from importlib.util import find_spec
from statistics import median

from rig import TRIPUP, place

from tripup.demo.helpers import agent_command
from tripup.demo.shop import TASK

BACKS_OFF = """
import os, time, urllib.request
for attempt in range(11):
    try:
        print(urllib.request.urlopen(os.environ["SHOP_URL"] + "/orders/A1").read())
        break
    except OSError:
        time.sleep(min(2 ** attempt, 120))
"""


def help_time(options):
    with place() as here:
        pairs = [(here.run(*TRIPUP, "--help").wall, here.run(sys.executable, "-c", "pass").wall) for _ in range(21)]
    ours, bare = map(median, zip(*pairs, strict=True))
    yield f"{ours / bare:.1f} x `python -c pass` ({ours * 1000:.0f} ms against {bare * 1000:.0f}); target: under 8"


def _name(agent):
    return agent.parent.name if agent.stem == "agent" else agent.stem


def trials_per_plain_run(options):
    """The default sweep of the streaming agent, from nothing: baseline, warm-up, rehearsal, trials and report."""
    for agent in options.agent:
        with place(STREAM="1") as here:
            command = [options.python, agent, TASK]
            plain = median([here.run(*command).wall for _ in range(4)][1:])
            swept, trials = here.sweep(command)
        yield (
            f"{_name(agent)}: {len(trials) * plain / swept.wall:.1f} trials in the time of one plain run "
            f"({len(trials)} in {swept.wall:.1f} s; a plain run takes {plain:.2f} s); target: 10"
        )


def waits(options):
    cases = (
        ("10 minutes of backoff", [sys.executable, "-c", BACKS_OFF], "server-error,times=forever"),
        ("a stall until the deadline", [*agent_command("fragile"), TASK], "stream-stall,on=model,at=1"),
    )
    for name, agent, fault in cases:
        with place() as here:
            swept, (trial,) = here.sweep(agent, "--fault", fault, "--timeout", "3000")
        yield f"{name}: {trial['cost']['duration']:.0f} s in {swept.wall:.2f} s, with all set-up; target: under 2"


def _agreeing(ours, theirs, field):
    return f"{sum(a[field] == b[field] for a, b in zip(ours, theirs, strict=True))} of {len(ours)} {field}s"


def fast_against_cold(options):
    with place(STREAM="1") as here:
        command = [options.python, options.agent[0], TASK]
        (fast, quick), (cold, slow) = here.sweep(command), here.sweep(command, "--cold")
    same = f"{_agreeing(quick, slow, 'outcome')} and {_agreeing(quick, slow, 'digest')} are the same"
    yield f"{_name(options.agent[0])}: {same}; {cold.wall:.0f} s cold, {fast.wall:.1f} s fast"


def spread_digests(options):
    with place() as here:
        agent = [*agent_command("fragile"), TASK]
        _, local = here.sweep(agent)
        shards = [trial for shard in ("1/3", "2/3", "3/3") for trial in here.sweep(agent, "--shard", shard)[1]]
        shards.sort(key=lambda trial: trial["index"])
        yield f"three shards: {_agreeing(shards, local, 'digest')} equal a local run's"
        if find_spec("ray"):
            yield f"Ray: {_agreeing(here.sweep(agent, '--executor', 'ray')[1], local, 'digest')} equal a local run's"
