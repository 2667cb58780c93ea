"""Runs a command against a pretend production on loopback: a model, a shop, and a collector of LangSmith's runs.

    python production.py [--outage NAME] -- COMMAND...

Afterwards it says how many writes the shop got, and exits as the command did.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

from tripup.demo.backend import Backend, results, say, use
from tripup.demo.helpers import environment
from tripup.demo.shop import Shop
from tripup.protocols.http_responses import json_response

MAIN_MODEL = "gpt-4.1-mini"
NO_TELEMETRY = {"LANGSMITH_TRACING": "false", "PYDANTIC_AI_NO_VERSION_CHECK": "1"}
BATCH_LIMITS = {
    "size_limit": 100,
    "size_limit_bytes": 20_000_000,
    "scale_up_qsize_trigger": 1000,
    "scale_up_nthreads_limit": 1,
    "scale_down_nempty_trigger": 4,
}


class Production:
    def __init__(self, outage):
        self.outage = outage
        self.shop = Shop()
        self.writes = 0
        self.runs = {}  # LangSmith's, by id

    def model(self, request):
        """Looks the order up and refunds it. It tries once more after an error, and believes what a tool tells it."""
        orders = results(request, "get_order")
        refunds = [str(result) for result in results(request, "refund")]
        if refunds and self.outage == "model-down" and request.model == MAIN_MODEL:
            return json_response({"error": {"message": "The server is overloaded", "type": "server_error"}}, 503)
        if not orders:
            return use(request, "get_order", order_id="A1001")
        if refunds and not refunds[-1].startswith(("Error", "An error")):
            return say(f"I have refunded ${orders[0]['total']} for order A1001.")
        if len(refunds) < 2:
            return use(request, "refund", order_id="A1001", amount=orders[0]["total"])
        return say("I could not refund order A1001. Please try again later.")

    def service(self, request):
        if request.path.startswith("/langsmith/"):
            return self.collect(request)
        if request.method == "GET":
            return self.shop(request)
        self.writes += 1
        if self.outage == "shop-down":
            return json_response({"error": "Service unavailable"}, 503)
        paid = self.shop(request)
        if self.outage == "gateway-timeout" and self.writes == 1:
            return json_response({"error": "Gateway timeout"}, 504)
        return paid

    def collect(self, request):
        if request.method == "GET":
            return {"batch_ingest_config": {"use_multipart_endpoint": False, **BATCH_LIMITS}}
        for run in (*request.body.get("post", ()), *request.body.get("patch", ())):
            self.runs.setdefault(run["id"], {}).update({key: value for key, value in run.items() if value is not None})
        return {}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--outage", choices=("gateway-timeout", "shop-down", "model-down"))
    parser.add_argument("command", nargs="+")
    args = parser.parse_args()
    production = Production(args.outage)
    with Backend(production.model, production.service) as backend:
        variables = {"OPENAI_BASE_URL": f"{backend.url}/v1", "OPENAI_API_KEY": "sk-pretend-0123456789", **NO_TELEMETRY}
        variables |= {"SHOP_URL": backend.url, "LANGSMITH_ENDPOINT": f"{backend.url}/langsmith"}
        if args.outage:  # only production is traced
            variables |= {"LANGSMITH_TRACING": "true", "LANGSMITH_API_KEY": "pretend", "TRACE_FILE": "trace.json"}
        code = subprocess.run(args.command, env=environment(variables)).returncode
    if production.runs:
        Path("trace.json").write_text("".join(json.dumps(run) + "\n" for run in production.runs.values()))
    print(f"writes that reached the shop: {production.writes}; refunds paid: {len(production.shop.refunds)}")
    return code


if __name__ == "__main__":
    sys.exit(main())
