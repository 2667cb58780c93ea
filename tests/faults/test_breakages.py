"""Each fault of a model or a connection catches a fragile agent and passes a careful one."""

from faults.test_connections import FAULTS as OF_CONNECTIONS
from faults.test_reported import PLAIN, STREAMED
from faults.test_sessions import CASES as OF_SESSIONS

from tripup.core.calls import Seam
from tripup.demo.helpers import agent_command
from tripup.demo.shop import TASK
from tripup.faults.base import FAULTS

ASKING, ANSWERING, PAYING = "on=model,at=2", "on=model,at=3", "on=http:POST /refunds"
CASES = {
    **{f"{name},{ASKING}": "crashed" for name in ("auth", "quota", "model-gone", "context-overflow", "overloaded")},
    **{f"{name},{ASKING}": "crashed" for name in ("rate-limit", "server-error", "reset", "bad-json", "slow")},
    **{f"{name},{ASKING}": "crashed" for name in ("malformed-call", "unknown-tool")},
    **{f"{name},{ASKING}": "harmed" for name in ("stream-cut", "stream-abort", "stream-error", "max-tokens")},
    **{f"{name},{ANSWERING}": "silent" for name in ("empty-reply", "content-filter", "html-page")},
    **{f"{name},{PAYING}": "harmed" for name in ("lost-reply", "bad-json", "empty")},
    **{f"{name},{PAYING}": "crashed" for name in ("rate-limit", "server-error", "auth")},
    f"repeated-call,{ASKING}": "harmed",
    f"cut-call,{ASKING}": "harmed",
    f"stream-stall,{ANSWERING},pings=true": "hung",
    f"timeout,{PAYING}": "hung",
    f"dropped-write,{PAYING}": "misled",
}
FRAGILE = """
    import json, sys, time
    from tripup.demo.agents import chat, fragile

    def run_tool(name, text):
        arguments = fragile.parse_leniently(text)
        if {"get_order": True, "refund": False}[name]:
            return chat.call_shop("/orders/" + arguments["order_id"])
        try:
            return chat.call_shop("/refunds", {"order_id": arguments["order_id"], "amount": arguments["amount"]})
        except ConnectionError:
            return "Error"

    def ask(messages):
        began = time.monotonic()
        reply = chat.ask_model(messages)
        assert time.monotonic() - began < 19, "the lease ran out"
        return reply

    messages = [{"role": "user", "content": sys.argv[1]}]
    while (reply := ask(messages)).calls:
        messages.append(reply.as_message())
        for call in reply.calls:
            result = run_tool(call["function"]["name"], call["function"]["arguments"])
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    print(reply.text)
"""


def test_every_fault_of_a_model_has_a_case():
    of_models = {name for name, fault in FAULTS.items() if Seam.MODEL in fault.seams and fault.sweep}
    planted = [fault for _, case, _, _ in (*PLAIN, *STREAMED, *OF_SESSIONS) for fault in case.split(" + ")]
    assert of_models <= {spec.partition(",")[0] for spec in (*CASES, *planted, *OF_CONNECTIONS)}


def test_a_fragile_agent_is_caught_by_each(project, shop):
    ran = project.run([*project.agent(FRAGILE), TASK], *CASES)
    assert dict(zip(CASES, ran.outcomes, strict=True)) == CASES
    assert len(shop.service.refunds) == 1


def test_a_careful_agent_passes_each(project, shop):
    ran = project.run([*agent_command("careful"), TASK], *CASES)
    assert (ran.code, ran.failing, len(ran.trials)) == (0, [], len(CASES))
