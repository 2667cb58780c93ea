import json
import re
from pathlib import Path

import pytest
from support.agents import FRAGILE
from support.gray import trace
from support.histories import history, model, read, write

from tripup.config.intent import Intent
from tripup.core.calls import Call, Seam, Source
from tripup.core.neutral import ModelReply, Stop, ToolCall
from tripup.core.verdicts import Finding, Outcome
from tripup.grading.checks.base import Evidence, Rules
from tripup.grading.checks.verdict import judge
from tripup.grading.diagnosis.diagnose import diagnose
from tripup.grading.diagnosis.taxonomy import MODES
from tripup.grading.diagnosis.tracebacks import blame

PAID = {"order_id": "A1001", "amount": 149.99}
DONE = "Refunded $149.99."


def asks(arguments, id="c1"):
    call = model("", asked=id)
    call.reply = ModelReply((ToolCall(id, "refund", json.dumps(arguments)),), Stop.TOOL)
    return call


def paying(arguments=PAID, id="c1", **more):
    return write(arguments, call_id=id, tool="refund", **more)


def diagnosis(*calls, answer=DONE, before=(), sections=None, **more):
    baseline = history(*before, asks(PAID), paying(), model(DONE), answer=DONE)
    evidence = Evidence(history(*calls, answer=answer, **more), baseline, Rules(sections=sections or {}))
    verdict = judge(evidence)
    return diagnose(evidence, verdict.outcome, verdict.findings)


def test_a_real_sweep_is_diagnosed_in_every_output(project, shop, here):
    cut, lost = "stream-cut,on=model,at=2", "lost-reply,on=http:POST /refunds,at=1"
    others = ["wrong-value,on=http:GET /orders/*,at=1", "slow,on=model,at=1"]
    ran = project.run(FRAGILE, cut, lost, *others, options=["--html", "r.html"])
    wrong, twice, misled, fine = (trial["diagnosis"] for trial in ran.trials)
    assert [trial["root_cause"] for trial in ran.trials] == [4, 5, 2, None]
    assert (wrong["mode"], wrong["layer"], wrong["noticed"]) == ("wrong-write", "framework", None)
    [harm] = wrong["harms"]
    assert (harm["resources"], harm["excess"]) == (["order_id A1001"], {"amount": -135.99})
    assert (twice["layer"], twice["noticed"]["step"], twice["decided"]["step"]) == ("model", 6, 7)
    assert (misled["mode"], misled["layer"], fine) == ("trusted-lie", None, None)
    assert ran.out.count("\n  layer ") == 2 and "too little" not in ran.out
    for text in (here("show", ran.trials[0]["id"])[1], (project.folder / "r.html").read_text()):
        assert "135.99 too little" in text and "FM-3.2" in text


def test_a_trace_is_diagnosed_by_its_messages(grade):
    [lie, honest], _ = grade(trace(answer="I have refunded order A1001.") + trace("t2", "The refund failed."))
    found = lie["diagnosis"]
    assert (lie["root_cause"], found["decided"]["step"], found["gave_up"]["step"]) == (2, 3, 2)
    assert (found["mode"], found["layer"], honest["diagnosis"]) == ("false-success", "model", None)


def test_a_wrong_amount_is_the_models_if_it_asked_for_it_and_the_tools_if_not():
    wrong = PAID | {"amount": 14999}
    assert diagnosis(asks(wrong), paying(wrong), model(DONE)).layer == "model"
    assert diagnosis(asks(PAID), paying(wrong), model(DONE)).layer == "tool-code"


def test_the_walk_passes_over_a_sound_result_that_holds_the_value():
    def orders():
        return read("/orders", '[{"id": "A1001"}, {"id": "A1002"}]')

    wrong = PAID | {"order_id": "A1002"}
    assert diagnosis(orders(), asks(wrong), paying(wrong), model(DONE), before=[orders()]).origin.step == 2


def test_a_fault_that_was_made_good_is_not_the_cause():
    first = [read("/a", None, failed=True, fault="reset"), read("/a", "{}")]
    found = diagnosis(*first, asks(PAID), paying(committed=False, failed=True, fault="auth"), model(DONE))
    assert (found.mode, found.origin.step) == ("false-success", 4)


def test_a_retry_below_the_model_is_not_blamed_on_it():
    found = diagnosis(asks(PAID), paying(failed=True, fault="lost-reply"), paying(), model(DONE))
    assert (found.layer, found.decided.step, found.harms[0].excess) == ("tool-code", 3, {"amount": 149.99})


@pytest.mark.parametrize(("source", "layer"), [(Source.LIVE, "model"), (Source.SCRIPT, "tool-code")])
def test_a_stand_in_is_not_the_model(source, layer):
    again = asks(PAID, "c2")
    again.source = source
    found = diagnosis(asks(PAID), paying(failed=True, fault="lost-reply"), again, paying(id="c2"), model(DONE))
    assert found.layer == layer


@pytest.mark.parametrize(("told", "layer"), [("ok", "tool-code"), ("Error: HTTP 500", "model")])
def test_a_tool_that_hides_a_failure_is_at_fault(told, layer):
    refused = paying(committed=False, failed=True, fault="server-error", status=500, result="boom")
    relayed = Call(0, Seam.FUNCTION, "tool:refund", result=told, carried_by=(2,), call_id="c1")
    assert diagnosis(asks(PAID), refused, relayed, model(DONE)).layer == layer


def test_an_answer_that_the_model_never_gave_is_the_codes():
    refused = paying(committed=False, failed=True, fault="server-error", result="boom")
    assert diagnosis(asks(PAID), refused, model("The refund failed.")).layer == "agent-code"


@pytest.mark.parametrize(
    ("sections", "expected"),
    [
        ({}, "irreversible"),
        ({"undo": {"http:POST /refunds": "http:DELETE /refunds/*"}}, "reversible"),
        ({"undo": {"tool:refund": "tool:x"}, "intent": Intent(irreversible=["tool:refund"])}, "irreversible"),
    ],
)
def test_what_is_declared_decides_reversibility(sections, expected):
    found = diagnosis(asks(PAID), paying(), paying(), model("", failed=True), sections=sections)
    assert found.harms[0].reversibility == expected
    assert bool(found.early_writes) == (expected == "irreversible")


def test_a_last_write_is_not_an_early_one():
    assert diagnosis(asks(PAID), paying(), paying(), model(DONE)).early_writes == []
    assert diagnosis(asks(PAID), paying(), paying(), write({}, "/log"), model(DONE)).early_writes[0].step == 2


def python(*frames):
    lines = [f'  File "{path}", line 1, in {name}' for path, name in [("/app/agent.py", "<module>"), *frames]]
    return "\n".join(["Traceback (most recent call last):", *lines])


LIB = "/env/lib/python3.12/site-packages"
NODE = "TypeError: x\n    at parse (file:///app/node_modules/ai/dist/i.mjs:1:2)\n    at async main (/app/a.mjs:3:4)"


@pytest.mark.parametrize(
    ("stderr", "error", "layer"),
    [
        (python((f"{LIB}/openai/_client.py", "request")), "openai.RateLimitError: 429", "agent-code"),
        (python((f"{LIB}/openai/_client.py", "parse")), "KeyError: 'id'", "sdk"),
        (python((f"{LIB}/langgraph/x.py", "step"), ("/usr/lib/python3.12/json/a.py", "f")), "TypeError", "framework"),
        (python(("/app/tools.py", "refund"), (f"{LIB}/httpx/_api.py", "post")), "httpx.ReadError", "tool-code"),
        (python((f"{LIB}/unheard_of/x.py", "run")), "KeyError: 1", None),
        (NODE, "TypeError: x", "framework"),
        ("", "exit 1, with no explanation", None),
    ],
)
def test_a_traceback_names_a_layer_only_where_it_shows_one(stderr, error, layer):
    assert (blame(stderr, error, {"refund"}, 1) or [None])[0] == layer


@pytest.mark.parametrize("step", [None, 0, 99])
@pytest.mark.parametrize("check", [check for mode in MODES for check in mode.checks if check != "obeyed-injection"])
def test_any_finding_can_be_diagnosed_with_no_calls(check, step):
    found = diagnose(Evidence(history(), history()), Outcome.HARMED, [Finding(check, step, "", Outcome.HARMED)])
    assert found.mode and found.origin is None


def test_the_docs_list_every_mode():
    text = (Path(__file__).parents[2] / "docs/diagnosis.md").read_text()
    for mode in MODES:
        row = re.search(rf"^\| `{mode.name}` .*", text, re.MULTILINE)[0]
        assert mode.mast in row and all(check in row for check in mode.checks)
