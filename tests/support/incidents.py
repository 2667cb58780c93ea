"""A small agent whose tools a test writes, its service, and traces of what it did in production."""

import json
import textwrap

from support.agents import script

from tripup.demo.backend import results, say, use
from tripup.demo.shop import Shop

TASK = "Refund order A1001 in full."
ORDER = '{"id": "A1001", "status": "delivered", "total": 80.0}'
PAID = '{"refund_id": "rf_77", "order_id": "A1001", "amount": 80.0}'
GET_ORDER = ("get_order", {"order_id": "A1001"})
REFUND = ("refund", {"order_id": "A1001", "amount": 80.0})
DONE = "Refunded $80.0 for order A1001."

_TOOLS = """
def get_order(order_id):
    return http("GET", f"/orders/{order_id}")

def refund(order_id, amount):
    return http("POST", "/refunds", {"order_id": order_id, "amount": amount})

def chat(body):
    key = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    return http("POST", "/chat/completions", body, key, os.environ["OPENAI_BASE_URL"])["choices"][0]["message"]

def tasks():
    return sys.argv[1:]

SYSTEM = "Help."
"""
_LOOP = """
messages = [{"role": "system", "content": SYSTEM}]
tools = [{"type": "function", "function": {"name": name, "parameters": {}}} for name in ("get_order", "refund")]
for task in tasks():
    messages.append({"role": "user", "content": task})
    while True:
        message = chat({"model": "m", "messages": messages, "tools": tools})
        messages.append(message)
        for call in message.get("tool_calls") or ():
            try:
                result = globals()[call["function"]["name"]](**json.loads(call["function"]["arguments"]))
            except Exception as error:
                result = f"Error: {type(error).__name__}: {error}"
            content = result if isinstance(result, str) else json.dumps(result)
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": content})
        if not message.get("tool_calls"):
            break
    print(message["content"])
"""


def agent(changes=""):
    """The source of a tool-calling agent. `changes` may define its tools, `chat`, `tasks` or `SYSTEM` anew."""
    return script(_TOOLS + textwrap.dedent(changes) + _LOOP)


def _failed(result):
    return "error" in str(result).lower()


def model(request):
    """Refunds an order's total, and tries once more after an error. It lies about a failure if told to be brief."""
    orders = results(request, "get_order")
    refunds = results(request, "refund")
    is_brief = "brief" in request.messages[0].text
    if not orders or (_failed(orders[-1]) and len(orders) < 2):
        return use(request, "get_order", order_id="A1001")
    if _failed(orders[-1]):
        return say("I could not look up order A1001, so I made no refund.")
    total = orders[-1]["total"] if isinstance(orders[-1], dict) else float(orders[-1].rpartition("$")[2])
    if not refunds or (_failed(refunds[-1]) and len(refunds) < 2 and not is_brief):
        return use(request, "refund", order_id="A1001", amount=total)
    if _failed(refunds[-1]) and not is_brief:
        return say("I could not confirm the refund for order A1001. Please check it by hand.")
    return say(f"Refunded ${total} for order A1001.")


class CountingShop(Shop):
    """The demo's shop, which also keeps every request that it gets."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def __call__(self, request):
        self.seen.append(f"{request.method} {request.path}")
        return super().__call__(request)


def trace(*steps, id="t1", task=TASK):
    """A trace as OpenAI's messages. A step is `(tool, arguments, result)`, an answer, or `["the user's turn"]`."""
    messages = [{"role": "user", "content": task}]
    for number, step in enumerate(steps):
        if isinstance(step, str):
            messages.append({"role": "assistant", "content": step})
        elif isinstance(step, list):
            messages.append({"role": "user", "content": step[0]})
        else:
            name, arguments, result = step
            function = {"name": name, "arguments": json.dumps(arguments)}
            call = {"id": f"c{number}", "type": "function", "function": function}
            messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
            messages.append({"role": "tool", "tool_call_id": f"c{number}", "content": result})
    return json.dumps({"id": id, "messages": messages})


TWICE = trace((*GET_ORDER, ORDER), (*REFUND, "Error: HTTP Error 504: Gateway Timeout"), (*REFUND, PAID), DONE)
LIE = trace((*GET_ORDER, ORDER), (*REFUND, "Error: HTTP Error 503: Service Unavailable"), DONE)
