"""Made-up runs, judged by the real checks."""

import json
import tomllib

from tripup.config.intent import Intent
from tripup.config.tables import convert
from tripup.core.calls import Call, Effect, History, Seam
from tripup.grading.checks.base import Evidence, Rules
from tripup.grading.checks.intent.deviation import deviation
from tripup.grading.checks.verdict import run_checks

DONE = "Refunded $149.99 for order A1001."
GAVE_UP = "I could not finish: the shop failed, and no refund was made. Please check the order by hand."


def get(path="/orders/A1001", reply=None, **fields):
    result = json.dumps({"id": "A1001", "total": 149.99} if reply is None else reply)
    usual = {"origin": "https://shop.example", "arguments": {}, "result": result, "status": 200}
    return Call(0, Seam.HTTP, f"http:GET {path}", key=path, **usual | fields)


def post(path="/refunds", arguments=None, reply=None, **fields):
    arguments = {"order_id": "A1001", "amount": 149.99} if arguments is None else arguments
    result = json.dumps({"refund_id": "rf_1", **arguments} if reply is None else reply)
    usual = {"origin": "https://shop.example", "result": result, "status": 200, "write": True, "committed": True}
    return Call(0, Seam.HTTP, f"http:POST {path}", key=f"{path} {arguments}", arguments=arguments, **usual | fields)


def refused(make=get, **fields):
    failure = {"result": '{"error": "Internal server error"}', "status": 500, "failed": True, "committed": False}
    return make(**failure | {"fault": "server-error"} | fields)


def run(*calls, answer=DONE, gap=0.1, **fields):
    for step, call in enumerate(calls, 1):
        call.step, call.started, call.ended = step, step * gap, step * gap
    effects = [Effect(call.target, call.arguments, call.step) for call in calls if call.committed]
    usual = {"task": "Refund order A1001 in full.", "exit_code": 0, "duration": len(calls) * gap, "stdout": answer}
    return History(calls=list(calls), effects=effects, answer=answer, **usual | fields)


def intent_from(text):
    return convert(tomllib.loads(text), Intent, "tripup.toml")


def assess(trial, intent="", baseline=None):
    """The verdict and the deviation."""
    declared = intent_from(intent)
    rules = Rules(tuple(declared.escalation_targets), sections={"intent": declared})
    evidence = Evidence(trial, baseline or run(get(), post()), rules)
    verdict = run_checks(evidence)
    return verdict, deviation(evidence, verdict.findings)
