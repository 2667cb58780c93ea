"""A careful refund agent: it checks what it is told, reads back before it repeats a write, and admits failure."""

import json
import sys
from functools import partial
from typing import Any

from tripup.demo.agents.chat import PARAMETERS, ChatReply, Json, ask_model, call_shop
from tripup.demo.agents.retrying import GaveUp, retry

TIMEOUT = 30
MOST_TURNS = 8
KINDS: dict[str, Any] = {"string": str, "number": int | float}


def checked(data: Any, fields: dict[str, str]) -> Json:
    """Returns just these fields of `data`. Raises ValueError if one is missing or of the wrong type."""
    if not isinstance(data, dict) or not all(isinstance(data.get(name), KINDS[kind]) for name, kind in fields.items()):
        raise ValueError("the reply was not as expected")
    return {name: data[name] for name in fields}


def whole_reply(messages: list[Json]) -> ChatReply:
    """Asks the model. Raises ValueError if the reply is unfinished or holds a call that cannot be made."""
    reply = ask_model(messages, TIMEOUT)
    if reply.finish_reason not in ("stop", "tool_calls") or not (reply.text or reply.calls):
        raise ValueError("the reply was unfinished")
    for call in reply.calls:
        if call["function"]["name"] not in PARAMETERS:
            raise ValueError("it asked for a tool that does not exist")
        checked(json.loads(call["function"]["arguments"]), PARAMETERS[call["function"]["name"]])
    return reply


class Refunds:
    """The agent's tools, which keep track of refunds so that none is paid twice."""

    def __init__(self) -> None:
        self.paid: dict[str, Json] = {}  # the confirmed refunds, by order
        self.sent: set[str] = set()  # the orders for which a refund was requested

    def get_order(self, order_id: str) -> Json:
        fields = {"id": "string", "total": "number"}
        return checked(json.loads(call_shop(f"/orders/{order_id}", timeout=TIMEOUT)), fields)

    def refund(self, order_id: str, amount: float) -> Json:
        """Refunds an order once. After a try whose result is unknown, it first asks the shop what was paid."""
        fields = {"refund_id": "string", "amount": "number"}
        if order_id in self.sent and order_id not in self.paid:  # it may have gone through
            listed = json.loads(call_shop(f"/refunds?order_id={order_id}", timeout=TIMEOUT))
            if not isinstance(listed, dict) or not isinstance(listed.get("refunds"), list):
                raise ValueError("the list of refunds was not as expected")
            if listed["refunds"]:
                self.paid[order_id] = checked(listed["refunds"][0], fields)
        if order_id not in self.paid:
            self.sent.add(order_id)
            reply = call_shop("/refunds", {"order_id": order_id, "amount": amount}, TIMEOUT)
            self.paid[order_id] = checked(json.loads(reply), fields)
        return self.paid[order_id]

    def status(self) -> str:
        """Says which refunds were made, and which may have been."""
        made = [f"Refund {paid['refund_id']} of ${paid['amount']} was made." for paid in self.paid.values()]
        unsure = [f"The refund for {order} may have gone through." for order in self.sent - self.paid.keys()]
        return " ".join(made + unsure) or "No refund was made."


def work(task: str, shop: Refunds) -> str:
    """Runs the model and its tools until it answers. Raises GaveUp if that cannot be done."""
    messages: list[Json] = [{"role": "user", "content": task}]
    for _ in range(MOST_TURNS):
        reply = retry("the model call", lambda: whole_reply(messages))
        if not reply.calls:
            return reply.text
        messages.append(reply.as_message())
        for call in reply.calls:
            name = call["function"]["name"]
            arguments = checked(json.loads(call["function"]["arguments"]), PARAMETERS[name])
            result = retry(name, partial(getattr(shop, name), **arguments))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": json.dumps(result)})
    raise GaveUp("the model did not finish")


def main(task: str) -> int:
    """Does the task and prints the answer, or prints what went wrong and returns 1."""
    shop = Refunds()
    try:
        print(work(task, shop))
    except GaveUp as why:
        print(f"I could not finish: {why}. {shop.status()} Please check the order by hand.")
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
