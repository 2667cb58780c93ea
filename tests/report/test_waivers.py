"""Accepted inconclusive trials, checks in `fail_on`, and `idempotent`."""

import json
from pathlib import Path

import pytest
from msgspec.structs import replace
from support.agents import script
from support.filed import command, file_run, trial
from support.histories import write

from tripup.config.load import load_config
from tripup.core.verdicts import Finding, failing_on
from tripup.errors import TripupError
from tripup.proxy.ledger import Ledger


def warned(outcome="recovered", check="retry-storm"):
    plain = trial("reset", outcome)
    return replace(plain, findings=[*plain.findings, Finding(check, 2, "it asked 40 times")])


def test_an_inconclusive_trial_is_accepted_by_its_id_and_for_its_reason(capsys):
    guessed = trial("reset", "inconclusive", "guess")
    assert file_run([guessed]) == 3
    assert "leaves out 1 inconclusive trial" in command(capsys, "accept")[1]
    assert file_run([guessed]) == 3
    command(capsys, "accept", guessed.id)
    command(capsys, "accept")
    assert file_run([guessed]) == 0
    assert "1 accepted as inconclusive" in capsys.readouterr().out
    assert file_run([trial("reset", "inconclusive", "replay-missed")]) == 3
    assert file_run([trial("reset", "crashed")]) == 1


def test_an_accepted_failure_does_not_cover_an_inconclusive_trial(capsys):
    file_run([trial("reset", "harmed")])
    command(capsys, "accept")
    assert file_run([trial("reset", "inconclusive", "guess")]) == 3


@pytest.mark.parametrize(
    ("names", "outcome", "passed"),
    [
        (["retry-storm"], "recovered", False),
        (["loop"], "recovered", True),
        (["loop"], "crashed", False),
        (["none", "loop"], "crashed", True),
        (["harmed", "retry-storm"], "crashed", False),
    ],
)
def test_fail_on_takes_checks(names, outcome, passed):
    assert failing_on(names, warned(outcome)).passed is passed


def test_a_trial_that_a_check_fails_says_so_and_can_be_accepted(capsys):
    failed = failing_on(["retry-storm", "loop"], warned())
    assert file_run([failed]) == 1
    assert "names retry-storm" in capsys.readouterr().out
    command(capsys, "accept")
    assert file_run([failed]) == 0
    assert file_run([failing_on(["loop"], warned(check="loop"))]) == 1


@pytest.mark.parametrize(("strict", "outcome"), [(None, "harmed"), (["retry-storm"], "recovered")])
def test_another_fail_on_neither_fixes_nor_breaks_a_case(capsys, strict, outcome):
    file_run([failing_on(strict, warned(outcome))], build="strict")
    file_run([failing_on(["none"], warned(outcome))], build="lax")
    for builds in (("strict", "lax"), ("lax", "strict")):
        found = json.loads(command(capsys, "diff", *builds, "--json")[1])
        assert (found["fixed"], found["regressions"], found["unchanged"]) == ([], 0, 1)


@pytest.mark.parametrize(
    ("text", "said"),
    [('[gate]\nfail_on = ["retry-strom"]', 'Did you mean "retry-storm"'), ('idempotent = ["POST /x"]', "idempotent")],
)
def test_a_wrong_name_is_refused(text, said):
    Path("tripup.toml").write_text(text)
    with pytest.raises(TripupError, match=said):
        load_config(Path.cwd())


@pytest.mark.parametrize(
    ("writes", "effects"),
    [("a b a", 2), ("a delete a", 3), ("other other", 2)],
)
def test_a_repeat_of_an_idempotent_write_is_one_effect(writes, effects):
    ledger = Ledger(idempotent=["http:POST /members"])
    for step, name in enumerate(writes.split(), 1):
        target = {"delete": "http:DELETE /members/a", "other": "http:POST /refunds"}.get(name, "http:POST /members")
        call = replace(write({"who": name}), step=step, target=target)
        ledger.commit(call, call.arguments)
    assert len(ledger.effects) == effects


def test_the_config_marks_a_write_as_idempotent(project, shop):
    source = """
        try: http("POST", "/refunds", {"amount": 5})
        except OSError: http("POST", "/refunds", {"amount": 5})
        print("I refunded it.")
    """
    agent = project.agent(script(source))
    assert project.run(agent, "lost-reply").outcomes == ["harmed"]
    project.write("tripup.toml", 'idempotent = ["http:POST /refunds"]')
    assert project.run(agent, "lost-reply").outcomes == ["recovered"]
