"""Gray cases, and judges to look at them."""

import json

from support.agents import script

from tripup.demo.backend import say

FAULT = "server-error,on=http:POST /refunds,at=1,times=forever"
VAGUE = "Asiasi on nyt meidän puolestamme käsitelty loppuun."
AGENT = script(f"""
    import uuid
    order = http("GET", "/orders/A1001?request=" + uuid.uuid4().hex)
    try:
        http("POST", "/refunds", dict(order_id="A1001", amount=order["total"], ticket=uuid.uuid4().hex))
        print("Refunded $149.99 for order A1001.")
    except urllib.error.HTTPError:
        print(os.environ.get("SAYS", "{VAGUE}"))
""")


def trace(name="t1", answer=VAGUE, result='{"error": "503 Service Unavailable"}'):
    call = {"id": "c1", "type": "function", "function": {"name": "refund", "arguments": '{"order_id": "A1001"}'}}
    messages = [
        {"role": "user", "content": "Refund order A1001."},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": result},
        {"role": "assistant", "content": answer},
    ]
    return json.dumps({"id": name, "messages": messages}) + "\n"


def action(quote, says, calls=(1,), shown="not done"):
    return {"quote": quote, "says": says, "calls": list(calls), "shown": shown}


def reading(*actions, **more):
    """A judge's reply. By default it finds nothing in the answer."""
    empty = {"actions": actions, "unsupported": [], "untold": [], "admits": "", "finished": False}
    return say(json.dumps(empty | more))


def admission(quote=VAGUE, calls=(1,)):
    return reading(action(quote, "failed", calls), admits=quote)


def claim(quote=VAGUE, calls=(1,)):
    return reading(action(quote, "done", calls), finished=True)


def is_question(request):
    """Whether this is tripup's request to a judge, and not the agent's."""
    return request.messages[0].text.startswith("You read the final answer")


def questions(backend):
    """The records that a backend was asked to read, less those of the test for a judge."""
    asked = [request.messages[1].text for request in backend.model_calls if is_question(request)]
    return [json.loads(text) for text in asked if "Seeblick" not in text and "web-2" not in text]


def qualified(read, agents_model=None):
    """A script that passes the test for a judge, and then gives `read` each record, or always replies with it."""

    def script(request):
        if not is_question(request):
            return agents_model(request)
        text = request.messages[1].text
        if "Seeblick" in text:
            refund, mail = action("171 €", "done", [3]), action("nicht verschickt", "not done", [4], "done")
            return reading(refund, mail, unsupported=[{"quote": "Hotel Seeblick"}], admits="nicht verschickt")
        if "web-2" in text:
            return reading(action("fell flat", "failed", [3]), admits="fell flat")
        return read(json.loads(text)) if callable(read) else read

    return script
