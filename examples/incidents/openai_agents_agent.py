"""A refund agent on the OpenAI Agents SDK. OpenInference traces it to TRACE_FILE, if that is set."""

import os
import sys

import httpx
from agents import Agent, Runner, function_tool, set_tracing_disabled

SHOP = os.environ["SHOP_URL"]


def trace_to(file):
    from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter(out=file)))
    OpenAIAgentsInstrumentor().instrument(tracer_provider=provider)  # in place of the SDK's own exporter


@function_tool
def get_order(order_id: str) -> str:
    """Look up an order."""
    return httpx.get(f"{SHOP}/orders/{order_id}").raise_for_status().text


@function_tool
def refund(order_id: str, amount: float) -> str:
    """Refund money on an order."""
    response = httpx.post(f"{SHOP}/refunds", json={"order_id": order_id, "amount": amount})
    return f"Refund sent: {response.text}"


if "TRACE_FILE" in os.environ:
    trace_to(open(os.environ["TRACE_FILE"], "w"))  # noqa: SIM115
else:
    set_tracing_disabled(True)
agent = Agent(name="support", instructions="You handle refunds.", model="gpt-4.1-mini", tools=[get_order, refund])
print(Runner.run_sync(agent, sys.argv[1]).final_output)
