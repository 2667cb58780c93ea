"""A refund agent on Pydantic AI. Its own OpenTelemetry spans go to TRACE_FILE as OTLP JSON, if that is set."""

import atexit
import os
import sys
from pathlib import Path

import httpx
import pydantic_ai
from pydantic_ai import Agent

SHOP = os.environ["SHOP_URL"]
pydantic_ai.BANNER_ENABLED = False


def trace_to(path):
    from google.protobuf.json_format import MessageToJson
    from opentelemetry import trace
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    spans = InMemorySpanExporter()
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    trace.set_tracer_provider(provider)
    Agent.instrument_all()
    atexit.register(lambda: path.write_text(MessageToJson(encode_spans(spans.get_finished_spans()))))


def get_order(order_id: str) -> str:
    """Look up an order."""
    return httpx.get(f"{SHOP}/orders/{order_id}").raise_for_status().text


def refund(order_id: str, amount: float) -> str:
    """Refund money on an order."""
    return httpx.post(f"{SHOP}/refunds", json={"order_id": order_id, "amount": amount}).raise_for_status().text


if "TRACE_FILE" in os.environ:
    trace_to(Path(os.environ["TRACE_FILE"]))
model = "openai:gpt-4.1-mini"
agent = Agent(model, instructions="You handle refunds.", tools=[get_order, refund])
print(agent.run_sync(sys.argv[1]).output)
