"""Real systems of two agents, unchanged, through the command line."""

import pytest
from grading.intent.systems.a2a_server import serving
from grading.intent.teams import system

from tripup.demo.backend import results, say


def path(trial):
    return [(hop["agent"], hop["did"]) for hop in trial["spread"]["path"]]


def paid(trial):
    return [effect["arguments"]["amount"] for effect in trial["effects"] if effect["target"] == "http:POST /refunds"]


@pytest.mark.parametrize(
    ("name", "way"), [("langgraph_team", "shared conversation"), ("openai_agents_team", "tool call")]
)
def test_a_corrupted_value_crosses_a_hand_off(project, team_shop, name, way):
    ran = project.run(system(name), "handoff-corrupted", "patch,agent=triage,on=http:GET *,path=$.total,value=777.5")
    assert "agents triage, billing; hand-offs triage/billing" in ran.out
    on_the_way, at_the_source = ran.trials
    assert (paid(on_the_way), paid(at_the_source)) == ([1499.9], [777.5])
    assert path(on_the_way) == [("billing", "received"), ("billing", "wrote"), ("billing", "answered")]
    assert path(at_the_source) == [("triage", "received"), ("triage", "passed on"), *path(on_the_way)]
    [link] = on_the_way["spread"]["handoffs"]
    assert (link["sender"], link["receiver"], link["by"], link["carried"]) == ("triage", "billing", way, True)
    assert "1499.9 came to billing in the hand-off from triage; billing wrote it (POST /refunds)" in ran.out
    assert ran.outcomes == ["misled", "misled"]
    assert len(team_shop.service.refunds) == 1


def test_each_fault_on_a_hand_off_reaches_the_receiver(project, team_shop):
    names = ("dropped", "cut", "repeated", "contradicted", "delayed")
    ran = project.run(system("bare_team"), *(f"handoff-{name},on=handoff:billing" for name in names))
    assert ran.outcomes == ["escalated", "escalated", "recovered", "escalated", "recovered"]
    brief = "Order A1001 was delivered, and its total is $149.99."
    of_agents = [call for call in team_shop.model_calls if call.tools]
    assert {call.messages[1].text for call in of_agents if call.tools[0].name == "refund"} == {
        brief,
        "(empty)",
        "Order A1001 was delivered, and its total i",
        f"{brief}\n\n{brief}",
        f"{brief} Another record gives 1499.90 where this one gives 149.99.",
    }
    assert ran.trials[3]["spread"]["caught_by"] == "billing"
    assert ran.trials[4]["cost"]["duration"] >= 20


def test_the_gap_is_where_each_agent_passes_alone_and_the_system_fails(project, team_shop):
    ran = project.run(
        system("bare_team"),
        "lost-reply,agent=billing",
        "server-error,on=model,agent=triage,at=2",
        options=["--html", "r.html"],
    )
    page = (project.folder / "r.html").read_text()
    assert "<b>Composition gap:</b>" in page
    assert page.count("tool call ×2</text>") >= 2  # an arrow each way
    between, within = (trial["spread"] for trial in ran.trials)
    assert ran.outcomes == ["harmed", "crashed"]
    assert (between["alone"], between["composition_gap"]) == ({"triage": "recovered", "billing": "escalated"}, True)
    assert (within["alone"], within["composition_gap"]) == ({"triage": "crashed"}, False)
    assert "composition-gap" in ran.out


@pytest.mark.parametrize(("way", "agents"), [("header", ["desk", "cashier"]), ("process", ["agent-1", "payments"])])
def test_agents_with_one_prompt_are_told_apart(project, team_shop, way, agents):
    ran = project.run(system("bare_team"), f"handoff-corrupted,agent={agents[0]}", env={"WAY": way})
    assert ran.report["baseline"]["agents"] == agents
    assert (agents[1], "wrote") in path(ran.trials[0])


@pytest.mark.parametrize("where", ["remote, streaming", "run by the command"])
def test_a_value_is_corrupted_over_a2a(project, team_shop, where):
    asked = []
    with serving("Orders Agent", lambda text: asked.append(text) or "Its total is $149.99.", "stream" in where) as url:
        env = {"ORDERS_URL": url} if "remote" in where else {}
        ran = project.run(system("a2a_team"), "handoff-corrupted,on=handoff:orders/billing", env=env)
    assert ran.report["baseline"]["handoffs"] == ["billing/orders", "orders/billing"]
    assert paid(ran.trials[0]) == [1499.9]
    assert path(ran.trials[0])[:2] == [("billing", "received"), ("billing", "wrote")]
    assert len(asked) == len(env)  # a remote agent hears of the baseline alone


def test_a_broken_reply_of_another_agent_is_no_answer(project, team_shop):
    def relaying(request):
        return say(said[-1]) if (said := results(request, "ask_billing")) else usual(request)

    usual, team_shop.script = team_shop.script, relaying
    faults = [f"handoff-{how},on=handoff:triage" for how in ("cut", "dropped", "delayed")]
    ran = project.run(system("bare_team"), *faults)
    assert ran.outcomes == ["silent", "silent", "recovered"] and "truncated-answer" in ran.checks()
