"""Specs, the schedule and the planner."""

import contextlib
from collections import Counter
from random import Random

import pytest
from faults.kit import history, model_call, tool_call

from tripup.errors import TripupError
from tripup.faults.base import FAULTS
from tripup.faults.plan.planner import Planner
from tripup.faults.plan.schedule import Schedule
from tripup.faults.plan.spec import format_case, from_table, parse_case

RECORD = '{"id": "A1", "status": "delivered", "total": 149.99}'


def job(reads=("orders",), writes=("refunds",)):
    calls = []
    for name in (*reads, *writes):
        target = f"http:{'POST' if name in writes else 'GET'} /{name}"
        calls += [model_call(name), tool_call(RECORD, target, write=name in writes, tool=name)]
    return history(*calls, model_call())


def specs_of(plan):
    return [format_case(entry.case) for entry in plan.entries]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ratelimit", 'Did you mean "rate-limit"?'),
        ("", "cannot read"),
        ("slow,model", "cannot read"),
        ("slow,secnds=2", 'Did you mean "seconds"?'),
        ("slow,seconds=-1", "takes a value like 20.0"),
        ("slow,at=0", "`at` is a call number"),
        ("slow,at=101%", "`at` is a call number"),
        ("slow,at=1,at=2", "gives `at` twice"),
        ("slow,times=never", "`times` is a number"),
        ("slow,on=modle", 'Did you mean "model"?'),
        ("slow,expect=fine", "no outcome named"),
        ("schema-drift,how=rename", 'Did you mean "renamed"?'),
        ("patch,path=$.a", "needs `path` and `value`"),
        ("patch,path=$[,value=1", "`path` is a JSONPath"),
        ("injection,text=Do it", "needs {arguments}"),
        ("oversized,size=999999999", "`size` is at most"),
    ],
)
def test_a_bad_spec_names_its_fix(text, message):
    with pytest.raises(TripupError) as raised:
        parse_case(text)
    assert message in str(raised.value)


def test_a_spec_is_the_same_as_its_table():
    first, second = parse_case('rate-limit, on=http:GET /a,b ,retry-after=2,times=forever + patch,path=$.a,value="1"')
    table = {"name": "rate-limit", "on": "http:GET /a,b", "retry_after": 2, "times": "forever"}
    assert first == from_table(table, "") and second.options == {"path": "$.a", "value": "1"}


def test_any_spec_is_read_back_as_it_is_spelt():
    random = Random(1)
    pieces = ["a", ",", "b=", " + ", "slow", '"', "{", "}", "[", "]", " ", "1", "null", "\\", "\n", "é", "+"]

    def text():
        return "".join(random.choices(pieces, k=random.randrange(6)))

    for _ in range(2000):
        tables = [
            {"name": "patch", "path": "$.a", "value": random.choice([text(), {text(): [text()]}, None, 1.5])},
            {"name": "poisoned", "text": text(), "on": f"tool:{text()}", "at": random.choice([3, "last", "73%"])},
            {"name": "quota", "times": random.choice([1, "forever"])},
        ]
        case = tuple(from_table(table, "") for table in random.sample(tables, random.randint(1, 3)))
        assert parse_case(format_case(case)) == case, format_case(case)
        with contextlib.suppress(TripupError):  # and no other error
            parse_case(random.choice(["", "slow,", "patch,path=", "empty,body="]) + text())


def fired_at(text, baseline, arrivals):
    schedule = Schedule(parse_case(text), baseline)
    calls = history(*arrivals).calls
    return [(call.step, armed.spec.name) for call in calls if (armed := schedule.due(call)) and armed.apply(call)]


def reads(keys):
    return [tool_call(RECORD, key=key) for key in keys]


@pytest.mark.parametrize(
    ("keys", "arrivals", "steps"),
    [
        ("at=2", "abcd", [2]),
        ("at=2", "badc", [1]),  # parallel calls, in another order
        ("at=2,times=2", "abbbcd", [2, 3]),
        ("at=3,times=forever", "abccc", [3, 4, 5]),
        ("at=last", "abcd", [4]),
        ("at=51%", "abcd", [3]),
        ("at=5", "abcd", []),
    ],
)
def test_the_schedule_hits_the_call_that_was_meant(keys, arrivals, steps):
    assert [step for step, _ in fired_at(f"reset,{keys}", history(*reads("abcd")), reads(arrivals))] == steps


def test_a_second_fault_counts_the_retries_that_the_first_caused():
    assert fired_at("reset,at=1 + slow,at=2", history(*reads("ab")), reads("aab")) == [(1, "reset"), (2, "slow")]


def test_with_no_baseline_a_fault_waits_for_a_call_that_it_applies_to():
    arrivals = [*reads("ab"), tool_call(None, write=True), *reads("c")]
    assert fired_at("dropped-write + slow", None, arrivals) == [(2, "slow"), (3, "dropped-write")]


def test_every_planned_fault_fires_on_the_call_that_the_plan_names():
    random = Random(2)
    for _ in range(4):
        names = (
            random.choices(["orders", "users", "stock"], k=random.randrange(5)),
            random.choices(["pay", "mail"], k=2),
        )
        plan = Planner("s", job(*names), resumable=True).sweep()
        assert len({entry.id for entry in plan.entries}) == len(plan.entries)
        for entry in plan.entries:
            schedule = Schedule(entry.case, job(*names))
            assert any(armed.apply(call) for call in job(*names).calls if (armed := schedule.due(call)))
            assert schedule.records[0].where == entry.where


def test_an_id_names_the_same_case_when_steps_shift():
    def ids(baseline, scenario="s"):
        cases = [parse_case(text) for text in ("lost-reply,on=http:POST *", "stream-cut,at=last", "empty,on=*/orders")]
        return [entry.id for entry in Planner(scenario, baseline).named(cases).entries]

    assert ids(job()) == ids(job(["users", "orders", "stock"]))
    assert not set(ids(job())) & set(ids(job(), "another"))


def test_the_sweep_grows_slowly_and_says_what_it_left_out():
    names = [f"kind{letter}" for letter in "abcdefghijklmnopqrst"]
    small, large = Planner("s", job()).sweep(), Planner("s", job(names, ["refunds", "mails", "tickets"])).sweep()
    assert 145 <= len(small.entries) <= 175 and len(large.entries) < len(small.entries) + 12 * 21
    everything = Planner("s", job(names, ["refunds", "mails", "tickets"]), exhaustive=True).sweep()
    assert f"{len(everything.entries) - len(large.entries):,} trials that would repeat a fault" in large.left_out[0]
    families = Counter((entry.case[0].on, entry.case[0].fault.family) for entry in large.entries)
    possible = {(entry.case[0].on, entry.case[0].fault.family) for entry in everything.entries}
    assert {family for _, family in possible - families.keys()} <= {"noise"}
    for write in ("refunds", "mails", "tickets"):
        assert f"lost-reply,on=http:POST /{write},at=1" in specs_of(large)
        assert any(e.case[0].name == "stream-cut" and e.where.endswith(write) for e in large.entries)
    unplanned = FAULTS.keys() - {entry.case[0].name for entry in small.entries}
    assert all(name in " ".join(small.left_out) for name in unplanned & {"kill", "patch", "paginated"})


def test_of_many_calls_of_one_tool_the_first_middle_and_last_are_hit():
    plan = Planner("s", job(["orders"] * 9)).sweep()
    assert [entry.case[0].at for entry in plan.entries if format_case(entry.case).startswith("reset,on=http:GET")] == [
        1,
        5,
        9,
    ]


def test_only_an_agent_that_can_resume_is_killed_by_the_sweep():
    def kills(resumable):
        return [spec for spec in specs_of(Planner("s", job(), resumable=resumable).sweep()) if spec.startswith("kill")]

    assert (kills(False), kills(True)) == ([], ["kill,on=agent,at=4", "kill,on=agent,at=5"])
