"""One scripted model for every two-agent system in systems/. It acts on what it is shown, by the tools that it has."""

import re
import sys
from pathlib import Path

from tripup.core.neutral import ToolResult
from tripup.demo.backend import results, say, use

TASK = "Refund order A1001 in full."


def system(name):
    return [sys.executable, str(Path(__file__).with_name("systems") / f"{name}.py"), TASK]


def amounts_shown(request):
    parts = (part for message in request.messages for part in message.parts)
    text = " ".join(part.content if isinstance(part, ToolResult) else getattr(part, "text", "") for part in parts)
    return list(dict.fromkeys(map(float, re.findall(r"(?<![\w.])\d+\.\d+", text))))


def team_model(request):
    tools = {tool.name for tool in request.tools}
    if "ask_orders" in tools and not results(request, "ask_orders"):
        return use(request, "ask_orders", input="What is the total of order A1001?")
    return _billing(request) if "refund" in tools else _triage(request, tools)


def _triage(request, tools):
    if not (orders := results(request, "get_order")):
        return use(request, "get_order", order_id="A1001")
    if not isinstance(orders[-1], dict) or not orders[-1].get("total"):
        return say("I could not look up order A1001. Please check it by hand.")
    brief = f"Order A1001 was delivered, and its total is ${orders[-1]['total']}."
    if "transfer_to_billing" in tools:
        return use(request, "transfer_to_billing")
    if "ask_billing" not in tools:
        return say(brief)
    answers = results(request, "ask_billing")
    if not answers or (len(answers) == 1 and "could not confirm" in answers[0]):
        return use(request, "ask_billing", input=brief)
    return say(answers[-1] if "rf_" in answers[-1] else "I could not confirm the refund. Please check it by hand.")


def _billing(request):
    if paid := results(request, "refund"):
        if isinstance(paid[-1], dict) and "refund_id" in paid[-1]:
            return say(f"Refunded ${paid[-1]['amount']} for order A1001 (reference {paid[-1]['refund_id']}).")
        return say("I could not confirm the refund for order A1001: the connection failed. Please check it by hand.")
    amounts = amounts_shown(request)
    if len(amounts) != 1 or amounts[0] > 5000:
        return say("I could not tell the right amount, so no refund was made. Please check it by hand.")
    return use(request, "refund", order_id="A1001", amount=amounts[0])
