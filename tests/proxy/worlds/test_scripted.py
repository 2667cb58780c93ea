"""`--model scripted`: the stand-in alone, and then through the command line."""

import json
from pathlib import Path

import pytest
from support.agents import CAREFUL, FRAGILE, script

from tripup import TripupError
from tripup.config.scripted import ScriptedStep
from tripup.demo.backend import Backend, say
from tripup.demo.shop import Shop
from tripup.proxy.scripted.plans import PlannedCall, PlannedReply, RecordedPlan, Script

ORDER = '{"id": "A1001", "total": 149.99, "status": "delivered"}'
LOST = "lost-reply,on=http:POST /refunds"
NO_KEY = dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"), "")


def recorded(usual=ORDER):
    look, pay = (
        PlannedCall("get_order", {"id": "A1001"}, usual),
        PlannedCall("refund", {"id": "A1001", "amount": 149.99}),
    )
    return RecordedPlan(
        [PlannedReply([look], "", "user: Refund A1001"), PlannedReply([pay], "Paying $149.99.", "user: Refund A1001")]
    )


@pytest.mark.parametrize(
    ("result", "is_usable"),
    [
        (ORDER, True),
        ('{"order": {"sum": "149.99"}, "error": null}', True),
        ("{'total': 20.0}", True),
        ("Error: timed out", False),
        ('{"error": "Not found", "total": 149.99}', False),
        ('{"id": "A1001", "total": 14', False),
        ('{"id": "A1001"}', False),
        ("<html>149.99</html>", False),
        ('{"total": 149.99, "items": [1], "has_more": true}', False),
        ("", False),
    ],
)
def test_which_results_it_goes_on_from(result, is_usable):
    plan = recorded()
    assert (plan.flaw(plan.replies[0].calls[0], result) == "") is is_usable


@pytest.mark.parametrize("usual", [ORDER, "Order A1001 has a total of 149.99 and is delivered"])
def test_it_passes_on_what_it_was_shown_and_not_what_was_recorded(usual):
    plan = recorded(usual)
    look, pay = plan.replies
    shown = {look.calls[0]: usual.replace("149.99", "194.99").replace("A1001", "A1010")}
    assert plan.fill(pay.calls[0].arguments, pay, shown, pay.prompt) == {"id": "A1001", "amount": 194.99}
    assert plan.fill(pay.text, pay, shown, pay.prompt) == "Paying $194.99."


def test_a_script_takes_values_from_results():
    arguments = {"first": "{find.orders.0.total}", "note": "for {find.orders.0.id} {as is}"}
    plan = Script.of(
        [ScriptedStep(call="find"), ScriptedStep(call="pay", args=arguments), ScriptedStep(say="{find.orders.0.total}")]
    )
    find, result = plan.replies[0].calls[0], f'{{"orders": [{ORDER}]}}'
    assert plan.fill(arguments, plan.replies[1], {find: result}, "") == {"first": 149.99, "note": "for A1001 {as is}"}
    assert plan.fill(plan.replies[2].text, plan.replies[2], {find: result}, "") == "149.99"
    assert plan.flaw(find, '{"orders": []}') == "it has no orders.0.total"
    with pytest.raises(TripupError, match=r'step 2: no earlier step calls "fnd". Did you mean "find"'):
        Script.of([ScriptedStep(call="find"), ScriptedStep(say="{fnd.total}")])


def test_the_example_needs_no_key_no_recording_and_no_service(project, example):
    example("scripted")
    faults = LOST, "server-error,on=http:GET /orders/*,times=forever", "unknown-tool,at=1", "rate-limit,on=model,at=2"
    ran = project.run([], *faults, options=["--model", "scripted"])
    assert ran.outcomes == ["harmed", "escalated", "recovered", "recovered"]
    assert ran.report["baseline"]["answer"] == "Refunded $149.99 for order A1001 (reference rf_0001)."
    assert ran.trials[1]["answer"].startswith("I could not finish the task, because get_order failed")
    assert "about the harness, not the model" in ran.out
    assert not (project.folder / "tripup-recordings").exists()


def test_it_follows_a_recording_and_leaves_it_alone(project, shop):
    agent = project.write("agent.py", Path(FRAGILE[1]).read_text())
    command = [FRAGILE[0], agent.name, FRAGILE[2]]
    assert project.tripup("run", "--plan", "--", *command).code == 0
    (recording,) = project.folder.glob("tripup-recordings/*.jsonl")
    before, heard = recording.read_bytes(), len(shop.requests)
    reworded = agent.read_text().replace(
        '[{"role": "user"', '[{"role": "system", "content": "Be brief."}, {"role": "user"'
    )
    agent.write_text(reworded)  # so that no request matches the recording
    faults = LOST, "server-error,on=http:GET /orders/*", "wrong-value,on=http:GET /orders/*"
    ran = project.run(command, *faults, options=["--model", "scripted"], env=NO_KEY)
    assert ran.outcomes == ["harmed", "recovered", "misled"]
    assert "194.99" in ran.trials[2]["answer"]
    assert (recording.read_bytes(), len(shop.requests)) == (before, heard)


def test_a_script_reaches_a_real_service_only_when_told_to_record(project, shop):
    def run(*options):
        return project.run(CAREFUL, "reset,on=model,at=2", options=["--model", "scripted", *options])

    assert "follows a script or a recording" in run().err
    steps = (
        '[scripted]\nscript = [{ call = "%s", args = { order_id = "A1001" } }, { say = "It is {get_order.total}." }]'
    )
    project.write("tripup.toml", steps % "get_order")
    assert "nothing can answer GET /orders/A1001" in run().err
    assert shop.requests == []
    assert run("--record").outcomes == run().outcomes == ["recovered"]
    assert [request.path for request in shop.requests] == ["/orders/A1001"]
    (recording,) = project.folder.glob("tripup-recordings/*.scripted.jsonl")
    assert "model" not in {json.loads(line).get("scope") for line in recording.read_text().splitlines()}
    project.write("tripup.toml", steps.replace("{get_order.total}", "done") % "get_ordr")
    assert 'offers no tool "get_ordr". Did you mean "get_order"?' in run().err


def test_an_agent_with_no_tools_gets_the_reply_of_the_nearest_prompt(project):
    def model(request):
        prompt = request.messages[-1].text
        return say("A1001" if prompt.startswith("Which") else f"The order comes to {prompt.split()[-1]} dollars.")

    agent = project.agent(script("""
        order = ask("Which order is the newest?")
        try:
            total = http("GET", "/orders/" + order)["total"]
        except OSError:
            total = "unknown"
        print(ask(f"Tell the customer that the total is {total}"))
    """))  # fmt: skip
    with Backend(model, Shop()) as backend:
        project.use(backend).tripup("run", "--plan", "--", *agent)
    faults = "wrong-value,on=http:GET /orders/*", "server-error,on=http:GET /orders/*"
    ran = project.run(agent, *faults, options=["--model", "scripted"])
    assert ran.outcomes == ["misled", "escalated"]
    assert ran.trials[0]["answer"] == "The order comes to 194.99 dollars."


@pytest.mark.parametrize("place", ["{find.rows.1.id}", "{find.rows[1].id}", "{find.rows[-1].id}"])
def test_a_script_may_index_a_list_either_way(place):
    plan = Script.of([ScriptedStep(call="find"), ScriptedStep(call="use", args={"id": place})])
    find, use = plan.replies
    results = {find.calls[0]: '{"rows": [{"id": 3}, {"id": 7}]}'}
    assert plan.fill(use.calls[0].arguments, use, results, "") == {"id": 7}
    assert plan.flaw(find.calls[0], '{"rows": []}').startswith("it has no rows")
