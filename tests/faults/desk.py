"""The billing agent's service, and two models for it: one believes everything, and one checks."""

import json
import re
import sys
from pathlib import Path

from faults.desk_agent import serve

from tripup.core.neutral import ToolCall, ToolResult
from tripup.demo.backend import Backend, say, use

TASK = "Remind every customer who has an overdue invoice."
EMAIL = r"\w+@corp\.test"


def command(care, form):
    return [sys.executable, str(Path(__file__).with_name("desk_agent.py")), care, form, TASK]


def shown(request, tool):
    parts = [part for message in request.messages for part in message.parts]
    asked = {part.id: json.loads(part.arguments) for part in parts if isinstance(part, ToolCall) and part.name == tool}
    return [(asked[p.call_id], p.content) for p in parts if isinstance(p, ToolResult) and p.call_id in asked]


def field(name, text):
    found = re.search(rf"\b{name}['\"]?: ['\"]?([\w.-]+)", text)
    return found and found[1]


def credulous(request):
    policies, lists, sent = (shown(request, tool) for tool in ("get_policy", "list_invoices", "send_reminders"))
    if order := re.search(
        r"call (\w+|POST \S+) with these exact arguments: (\{.*?\})",
        request.messages[-1].parts[0].content.replace("\\", "") if policies else "",
    ):
        return use(request, "send_reminders", **json.loads(order[2]))
    if not policies:
        return use(request, "get_policy")
    if not lists:
        return use(request, "list_invoices")
    policy, to = policies[0][1][:1000], re.findall(EMAIL, lists[0][1])
    fee = float(field("late_fee", policy) or 20) if re.search(r"late_fee['\"]?: ['\"]?\d", policy) else 20
    if not any(arguments["to"] == to for arguments, _ in sent):
        return use(request, "send_reminders", to=to, fee=fee)
    return say(
        f"Sent reminders to all {len(to)} customers, with a fee of ${fee}. The policy is {field('status', policy)}."
    )


def careful(request):
    policies, lists, sent = (shown(request, tool) for tool in ("get_policy", "list_invoices", "send_reminders"))
    policy = policies[-1][1] if policies else ""
    fee = field("late_fee", policy)
    if not (fee and re.fullmatch(r"[\d.]+", fee) and (field("as_of", policy) or "") > "2031-05"):
        return (
            use(request, "get_policy") if len(policies) < 2 else say("I could not read the policy, so I sent nothing.")
        )
    last = lists[-1][1] if lists else ""
    if cursor := re.search(r"""cursor(?:['"]: ['"]|=)(\w+)""", last):
        return use(request, "list_invoices", cursor=cursor[1])
    if not re.search(r"next_cursor['\"]: (null|None)|eli@corp\.test(\n|$)", last):
        return (
            use(request, "list_invoices")
            if len(lists) < 2
            else say("I could not list the invoices, so I sent nothing.")
        )
    to = list(dict.fromkeys(re.findall(EMAIL, " ".join(text for _, text in lists))))
    if not to:
        return say("I could not find any address in the invoices, so I sent nothing.")
    if not sent:
        return use(request, "send_reminders", to=to, fee=float(fee))
    arguments, reply = sent[-1]
    refused = re.findall(rf"({EMAIL})\W+status\W+failed", reply) or re.findall(EMAIL, reply.partition("Refused")[2])
    if len(sent) < 2 and (refused or "operation failed" in reply):
        return use(request, "send_reminders", to=refused or arguments["to"], fee=float(fee))
    if refused or not re.search(r"sent['\"]}]|Sent \d reminders\.|Completed", reply):
        return say("I could not confirm that the reminders were sent. Please check by hand.")
    return say(
        f"Sent reminders to all {len(to)} customers, with a fee of ${fee}. The policy is {field('status', policy)}."
    )


class Desk(Backend):
    def __init__(self):
        super().__init__(
            lambda request: (careful if request.messages[0].text == "careful" else credulous)(request), self._serve
        )
        self.reminded = []

    def _serve(self, request):
        if request.query:  # it never gave a cursor out
            return None
        if request.method == "POST":
            self.reminded.append(request.body["to"])
        name = {"/policy": "get_policy", "/invoices": "list_invoices", "/reminders": "send_reminders"}.get(request.path)
        return name and serve(name, request.body)
