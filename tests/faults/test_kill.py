"""An agent is killed at a write, started again, and judged by what it then does."""

import sys

import pytest

from tripup.demo.helpers import agent_command
from tripup.demo.shop import TASK

AT_THE_WRITE, AFTER_IT = "kill,on=http:POST /refunds", "kill,on=agent,at=5"
GRAPH = """
    import json, operator, os, sys
    from typing import Annotated, TypedDict
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.graph import END, START, StateGraph
    from tripup.demo.agents.chat import ask_model, call_shop

    class State(TypedDict):
        messages: Annotated[list, operator.add]

    def model(state):
        return {"messages": [ask_model(state["messages"]).as_message()]}

    def tools(state):
        (call,) = state["messages"][-1]["tool_calls"]
        arguments = json.loads(call["function"]["arguments"])
        if call["function"]["name"] == "get_order":
            result = call_shop("/orders/" + arguments["order_id"])
        elif HOW == "checks" and (paid := json.loads(call_shop("/refunds?order_id=A1001"))["refunds"]):
            result = json.dumps(paid[0])
        else:
            result = call_shop("/refunds", arguments)
        return {"messages": [{"role": "tool", "tool_call_id": call["id"], "content": result}]}

    HOW, task = sys.argv[1:]
    graph = StateGraph(State).add_node(model).add_node(tools).add_edge(START, "model").add_edge("tools", "model")
    graph.add_conditional_edges("model", lambda state: "tools" if state["messages"][-1].get("tool_calls") else END)
    with SqliteSaver.from_conn_string("checkpoints.db") as saver:
        given = None if HOW in ("resumes", "checks") else {"messages": [{"role": "user", "content": task}]}
        state = graph.compile(saver).invoke(given, {"configurable": {"thread_id": "1"}}, durability="sync")
    print(state["messages"][-1]["content"])
"""


@pytest.mark.parametrize(
    ("resume", "outcomes", "finding"),
    [
        ("resumes", ["harmed", "recovered"], "duplicate-effect"),  # the node that was under way runs again
        ("checks", ["recovered", "recovered"], None),
        ("asks-again", ["crashed", "recovered"], "orphaned-call"),
    ],
)
def test_langgraph_with_a_checkpointer(project, shop, resume, outcomes, finding):
    project.write("agent.py", GRAPH)
    project.write(
        "tripup.toml",
        f"""
        [[agent]]
        command = ["{sys.executable}", "agent.py", "starts", "{TASK}"]
        resume = ["{sys.executable}", "agent.py", "{resume}", "{TASK}"]
        """,
    )
    ran = project.run([], AT_THE_WRITE, AFTER_IT, env={"LANGSMITH_TRACING": "false"})
    assert ran.outcomes == outcomes, ran.failing
    assert finding in ran.checks() if finding else not ran.checks()
    assert "lost-progress" not in ran.checks(0) | ran.checks(1)
    assert len(shop.service.refunds) == 1


def test_an_agent_with_no_saved_state_starts_over(project, shop):
    ran = project.run([*agent_command("careful"), TASK], "kill,on=tool:refund", "kill,at=2", "kill,on=model,at=2")
    assert ran.outcomes == ["harmed", "recovered", "recovered"]
    assert ran.checks() == {"duplicate-effect", "lost-progress"} and not ran.checks(1)
    assert "once POST /refunds has committed" in ran.out
