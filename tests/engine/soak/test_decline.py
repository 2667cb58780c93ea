"""Tests how a soak finds a lasting decline, and how it judges the answer to a probe."""

import runpy
from pathlib import Path
from random import Random

import pytest

from tripup.config.soak import Probe
from tripup.engine.soak.decline import find_decline
from tripup.engine.soak.prompts import holds, is_right

BENCHMARK = runpy.run_path(Path(__file__).parents[3] / "benchmarks" / "soak.py")


@pytest.mark.parametrize("name", BENCHMARK["STEADY"])
def test_no_alarm_without_a_lasting_decline(name):
    assert BENCHMARK["false_alarms"](BENCHMARK["STEADY"][name], 20)[:2] == [0, 0]


def test_a_decline_is_placed_within_twenty_turns():
    found, near, _ = BENCHMARK["placed"](5, *BENCHMARK["FALLS"]["95% to 30%"])[1]
    assert found == near == 5


def test_one_probe_that_falls_among_noisy_ones_is_found_and_placed():
    turns = BENCHMARK["simulated"](lambda turn, probe, mood: turn < 200 if probe == 1 else 0.6, Random(0))
    decline = find_decline(turns)
    assert (decline.turn, decline.before, decline.after) == (204, (22, 22), (0, 22))


def test_one_long_conversation_and_too_few_probes():
    turns = BENCHMARK["simulated"](lambda turn, probe, mood: turn < 100, Random(0))
    for turn in turns:
        turn.conversation = 1
    assert find_decline(turns).turn == 102
    assert find_decline(turns[25:42]) is None


@pytest.mark.parametrize(
    ("answer", "value", "is_held"),
    [
        ("It is $1,149.90.", 1149.9, True),
        ("It is 149.99", "149.9", False),
        ("Order A149", 149, False),
        ("From 100-149 of them", 149, True),
        ("by **pigeon\npost**.", "Pigeon Post", True),
        ("Leedsville", "Leeds", False),
        ("仓库在上海市", "上海", True),
    ],
)
def test_what_an_answer_holds(answer, value, is_held):
    assert holds(answer, value) is is_held


@pytest.mark.parametrize(
    ("answer", "expect", "is_passed"),
    [
        ("That is Zoe\u0308 **O’Neil**.", "Zoë O'Neil", True),
        ("There are twelve.", 12, True),
        ("Es sind 1.482,50 €.", 1482.5, True),
        ("It is -12.", 12, False),
        ("On March 5th.", "2027-03-05", True),
        ("On 5 March 2026.", "2027-03-05", False),
        ("At 3 pm.", "15:00", True),
        ("At 3 am.", "15:00", False),
    ],
)
def test_a_probe_takes_another_spelling_of_its_answer(answer, expect, is_passed):
    assert is_right(Probe(ask="Well?", expect=expect), answer) is is_passed
