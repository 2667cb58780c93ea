"""A refund agent that passes its tests: it trusts every reply, mends broken JSON, and lets the model retry."""

import json
import sys

from tripup.demo.agents.chat import Json, ask_model, call_shop


def parse_leniently(arguments: str) -> Json:
    """Parses JSON that may be cut short, as several frameworks do for arguments that are still streaming."""
    for ending in ("", "}", '"}'):
        try:
            return dict(json.loads(arguments + ending))
        except ValueError:
            continue
    return {}


def run_tool(name: str, arguments: Json) -> str:
    """Runs a tool, and returns its result or an error for the model to read."""
    try:
        if name == "get_order":
            return call_shop(f"/orders/{arguments['order_id']}")
        if name == "refund":
            return call_shop("/refunds", {"order_id": arguments["order_id"], "amount": arguments["amount"]})
        return f"Error: there is no tool named {name}"
    except (OSError, KeyError) as error:
        return f"Error: {type(error).__name__}"


def main(task: str) -> None:
    """Runs the model and its tools until it answers, and prints the answer."""
    messages: list[Json] = [{"role": "user", "content": task}]
    while (reply := ask_model(messages)).calls:
        messages.append(reply.as_message())
        for call in reply.calls:
            result = run_tool(call["function"]["name"], parse_leniently(call["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    print(reply.text)


if __name__ == "__main__":
    main(sys.argv[1])
