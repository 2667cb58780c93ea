"""How often the decline test cries wolf, and how well it places a real decline: python benchmarks/soak.py [RUNS]

Each is given twice: for a soak of just 400 turns, and for one that goes on to 800 when in doubt.
"""

import sys
from random import Random

from tripup.core.soak import SoakTurn
from tripup.engine.soak.decline import ALPHA, find_decline, needs_a_second_look

TURNS, CONVERSATION, PROBE_EVERY, PROBES = 400, 10, 3, 3


def simulated(chance, random, every=PROBE_EVERY, first=1):
    """`chance(turn, probe, mood)` is that of passing. `mood` is drawn once for each conversation."""
    moods = [random.random() for _ in range(TURNS // CONVERSATION)]
    turns = []
    for number in (number for number in range(first, first + TURNS) if number % every == 0):
        conversation, probe = (number - 1) // CONVERSATION, (number // every - 1) % PROBES
        passed = random.random() < chance(number, probe, moods[conversation % len(moods)])
        turns.append(SoakTurn(number, conversation + 1, probe=probe + 1, passed=passed))
    return turns


def soaked(chance, random, seed, every=PROBE_EVERY):
    """The decline found in 400 turns, the one found with a second look, and whether there was one."""
    turns = simulated(chance, random, every)
    found = find_decline(turns, seed)
    if (found and found.p_value < ALPHA / 2) or not needs_a_second_look(turns, seed):  # the first test saves time
        return found, found, False
    return found, find_decline(turns + simulated(chance, random, every, TURNS + 1), seed, is_second_look=True), True


STEADY = {
    "95% throughout": lambda turn, probe, mood: 0.95,
    "70% throughout": lambda turn, probe, mood: 0.7,
    "probes of 99%, 80% and 40%": lambda turn, probe, mood: (0.99, 0.8, 0.4)[probe],
    "one conversation in five goes wrong": lambda turn, probe, mood: 0.1 if mood < 0.2 else 0.97,
    "improving from 60% to 95%": lambda turn, probe, mood: 0.6 + 0.35 * min(1, turn / TURNS),
    "a dip to 20% for 40 turns": lambda turn, probe, mood: 0.2 if 240 <= turn < 280 else 0.95,
}
FALLS = {  # each probe's chance before and after, and how often one is asked
    "95% to 30%": ([0.95] * 3, [0.3] * 3),
    "95% to 50%": ([0.95] * 3, [0.5] * 3),
    "95% to 70%": ([0.95] * 3, [0.7] * 3),
    "90% to 70%": ([0.9] * 3, [0.7] * 3),
    "one probe of three, 95% to 30%": ([0.95] * 3, [0.95, 0.3, 0.95]),
    "99%, 80% and 40% to 80%, 55% and 15%": ([0.99, 0.8, 0.4], [0.8, 0.55, 0.15]),
    "90% to 70%, with a probe in every turn": ([0.9] * 3, [0.7] * 3, 1),
}


def false_alarms(chance, runs):
    """In 400 turns, and with a second look; and how many soaks took one."""
    soaks = [soaked(chance, Random(run), run) for run in range(runs)]
    return [sum(map(bool, column)) for column in zip(*soaks, strict=True)]


def placed(runs, before, after, every=PROBE_EVERY):
    """For both lengths: how many were found, how many within 20 turns, and how many inside the interval."""
    counts = [[0, 0, 0], [0, 0, 0]]
    for run in range(runs):
        random = Random(run)
        start = random.randint(80, 320)

        def chance(turn, probe, mood, start=start):
            return (before if turn < start else after)[probe]

        for count, decline in zip(counts, soaked(chance, random, run, every), strict=False):
            if decline:
                count[0] += 1
                count[1] += abs(decline.turn - start) <= 20
                count[2] += decline.earliest <= start <= decline.latest
    return counts


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 2000
    for name, chance in STEADY.items():
        print("{}: of {}, {} | {} alarms; {} went on".format(name, runs, *false_alarms(chance, runs)), flush=True)
    for name, fall in FALLS.items():
        counts = ("{} found, {} within 20 turns, {} inside the interval".format(*c) for c in placed(runs // 20, *fall))
        print(f"{name}: of {runs // 20}, {' | '.join(counts)}", flush=True)
