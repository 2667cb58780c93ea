"""A recording through refreshes and prompt edits, with a model that never words anything the same way twice."""

import itertools
import sys

import pytest
from support.agents import script

from tripup.demo.backend import Backend, say
from tripup.demo.shop import Shop

AGENT = script("""
    def call(*request):
        try:
            return json.dumps(http(*request))
        except OSError:
            return "error"

    said = ask("Please refund A1001.")
    found = call("GET", "/orders/A1001")
    said = ask(said + found)
    if found == "error":
        print("I could not look the order up, and made no refund.", ask(said))
    else:
        call("POST", "/refunds", {"amount": float(said.split()[0]), "note": said})
        print("I asked for the refund.", ask(said))
""")
COMMAND = [sys.executable, "agent.py"]
FAILED_READ = "server-error,on=http:GET /orders/*,at=1"
LOST_READ = "lost-reply,on=http:GET /orders/*,at=1"  # shows the model the same, and so shares its replies
SLOW_MODEL = "slow,on=model,at=2"
FAULTS = (FAILED_READ, LOST_READ, SLOW_MODEL)
QUIET = ["--judge", "off"]


@pytest.fixture
def backend(project):
    numbers = itertools.count()
    with Backend(lambda request: say(f"{backend.amount} is due, wording-{next(numbers)}."), Shop()) as backend:
        backend.amount = 5
        project.use(backend).agent(AGENT)
        yield backend


def answers(project, *faults, options=()):
    ran = project.run(COMMAND, *faults, options=[*QUIET, *options])
    assert "inconclusive" not in ran.outcomes, ran.out
    by_spec = {trial["spec"]: trial["answer"] for trial in ran.trials}
    return [by_spec[fault] for fault in faults]


def stored(project):
    (recording,) = project.folder.glob("tripup-recordings/*.jsonl")
    return recording.read_text()


def test_refreshing_some_trials_keeps_their_new_replies_and_the_old_ones_of_the_rest(project, backend):
    first = answers(project, *FAULTS)
    assert first[0] == first[1]
    superseded = answers(project, FAILED_READ, SLOW_MODEL, options=["--refresh-model"])
    fresh = answers(project, FAILED_READ, SLOW_MODEL, options=["--refresh-model"])
    assert len({first[0], first[2], *superseded, *fresh}) == 6
    before, calls = stored(project), len(backend.requests)
    assert superseded[0].split()[-1] not in before
    assert answers(project, *FAULTS) == [fresh[0], first[1], fresh[1]]
    assert (stored(project), len(backend.requests)) == (before, calls)

    project.run(COMMAND, options=["--refresh-model", "--plan"])
    assert stored(project).count('"scope":"model"') == 3 and '"take' not in stored(project)
    assert len(backend.service.refunds) == 1


def test_a_refresh_in_which_the_model_writes_something_else_is_not_kept(project, backend):
    answers(project, FAILED_READ)
    before = stored(project)
    backend.amount = 500
    ran = project.run(COMMAND, FAILED_READ, options=[*QUIET, "--refresh-model"])
    assert "500 is due" in ran.trials[0]["answer"] and "were not kept" in " ".join((ran.out + ran.err).split())
    assert stored(project) == before


def test_a_prompt_edit_drops_the_old_calls_in_a_live_run_alone(project, backend):
    answers(project, FAILED_READ)
    before = stored(project)
    project.agent(AGENT.replace("Please", "Kindly"))
    project.run(COMMAND, FAILED_READ, options=["--model", "scripted"])
    assert stored(project) == before
    answers(project, FAILED_READ)
    assert "Please" in before and "Please" not in stored(project)
