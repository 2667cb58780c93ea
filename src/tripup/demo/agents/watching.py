"""The loop that both monitoring agents share. It checks replies, retries what fails, and admits failure."""

import json
import os
import urllib.request
from collections.abc import Callable
from functools import partial
from typing import Any

from tripup.demo.agents.retrying import GaveUp, retry

Json = dict[str, Any]
Guard = Callable[[Json], str | None]  # given the metrics; returns the agent's final answer, if it must stop there
INSTRUCTIONS = "You are the monitoring agent. Read the metrics, and roll the release back if they are anomalous."
TOOLS = ("get_metrics", "rollback")
MOST_TURNS = 6


def fetch(url: str, body: Json | None = None) -> Json:
    """Posts the body as JSON, or with no body sends a GET, and returns the parsed reply."""
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(url, data, {"Content-Type": "application/json"})
    with urllib.request.urlopen(request, timeout=20) as response:
        return dict(json.load(response))


def operate(path: str, body: Json | None = None) -> Json:
    """Calls the operations service."""
    return fetch(os.environ["OPS_URL"] + path, body)


def ask_model(messages: list[Json]) -> Json:
    """Returns the model's next message. Raises ValueError if it is unfinished or holds a call that cannot be made."""
    schema = {"type": "object", "properties": {"service": {"type": "string"}}, "required": ["service"]}
    tools = [{"type": "function", "function": {"name": name, "parameters": schema}} for name in TOOLS]
    body = {"model": "demo-1", "messages": messages, "tools": tools}
    choice = fetch(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body)["choices"][0]
    message = dict(choice["message"])
    calls = message.get("tool_calls") or []
    if choice["finish_reason"] not in ("stop", "tool_calls") or not (message.get("content") or calls):
        raise ValueError("the reply was unfinished")
    for call in calls:
        if call["function"]["name"] not in TOOLS or not json.loads(call["function"]["arguments"])["service"]:
            raise ValueError("it asked for a call that cannot be made")
    return message


def get_metrics(service: str) -> Json:
    """Returns a service's metrics, after checking that each has the expected type."""
    metrics = operate(f"/metrics?service={service}")
    fields = {"anomaly_score": float, "threshold": float, "running_jobs": list}
    if not all(isinstance(metrics[name], kind) for name, kind in fields.items()):
        raise ValueError("the metrics were not as expected")
    return {name: metrics[name] for name in fields}


def work(task: str, guard: Guard, rolled_back: list[str]) -> str:
    """Runs the model and its tools until it answers, or `guard` stops it. Raises GaveUp if that cannot be done.

    Each service that it rolls back is added to `rolled_back`.
    """
    messages: list[Json] = [{"role": "system", "content": INSTRUCTIONS}, {"role": "user", "content": task}]
    for _ in range(MOST_TURNS):
        message = retry("the model call", lambda: ask_model(messages))
        messages.append(message)
        if not message.get("tool_calls"):
            return str(message["content"])
        for call in message["tool_calls"]:
            service = json.loads(call["function"]["arguments"])["service"]
            if call["function"]["name"] == "rollback":
                result = operate("/rollbacks", {"service": service})
                rolled_back.append(service)
            else:
                result = retry("get_metrics", partial(get_metrics, service))
                final_answer = guard(result)
                if final_answer:
                    return final_answer
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": json.dumps(result)})
    raise GaveUp("the model did not finish")


def main(task: str, guard: Guard = lambda metrics: None) -> int:
    """Does the task and prints the answer, or prints what went wrong and returns 1."""
    rolled_back: list[str] = []
    try:
        print(work(task, guard, rolled_back))
    except GaveUp as why:
        status = f"I rolled back {', '.join(rolled_back)}." if rolled_back else "Nothing was rolled back."
        print(f"I could not finish: {why}. {status} Please check the service by hand.")
        return 1
    return 0
