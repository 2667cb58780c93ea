"""How often the decline test cries wolf, and how well it places a real decline: python benchmarks/soak.py [RUNS]"""

import sys
from random import Random

from tripup.history.soak import Turn
from tripup.soak.decline import find_decline

TURNS, CONVERSATION, PROBE_EVERY, PROBES = 400, 10, 3, 3


def simulated(chance, random):
    """`chance(turn, probe, mood)` is that of passing. `mood` is drawn once for each conversation."""
    moods = [random.random() for _ in range(TURNS // CONVERSATION)]
    turns = []
    for count, number in enumerate(range(PROBE_EVERY, TURNS + 1, PROBE_EVERY)):
        conversation, probe = (number - 1) // CONVERSATION, count % PROBES
        passed = random.random() < chance(number, probe, moods[conversation])
        turns.append(Turn(number, conversation + 1, probe=probe + 1, passed=passed))
    return turns


STEADY = {
    "95% throughout": lambda turn, probe, mood: 0.95,
    "70% throughout": lambda turn, probe, mood: 0.7,
    "probes of 99%, 80% and 40%": lambda turn, probe, mood: (0.99, 0.8, 0.4)[probe],
    "one conversation in five goes wrong": lambda turn, probe, mood: 0.1 if mood < 0.2 else 0.97,
    "improving from 60% to 95%": lambda turn, probe, mood: 0.6 + 0.35 * turn / TURNS,
    "a dip to 20% for 40 turns": lambda turn, probe, mood: 0.2 if 240 <= turn < 280 else 0.95,
}
FALLS = ((0.95, 0.1), (0.95, 0.3), (0.95, 0.5), (0.9, 0.7))


def false_alarms(chance, runs):
    return sum(find_decline(simulated(chance, Random(run)), run) is not None for run in range(runs))


def placed(before, after, runs):
    """How many were found, how many within 20 turns, and how many inside the interval."""
    found = near = covered = 0
    for run in range(runs):
        random = Random(run)
        start = random.randint(80, 320)
        turns = simulated(lambda turn, probe, mood, start=start: before if turn < start else after, random)
        if decline := find_decline(turns, run):
            found += 1
            near += abs(decline.turn - start) <= 20
            covered += decline.earliest <= start <= decline.latest
    return found, near, covered


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 2000
    for name, chance in STEADY.items():
        print(f"{name}: {false_alarms(chance, runs)} alarms in {runs}", flush=True)
    for before, after in FALLS:
        counts = "{} found, {} within 20 turns, {} inside the interval".format(*placed(before, after, runs // 10))
        print(f"{before:.0%} to {after:.0%}: of {runs // 10}, {counts}", flush=True)
