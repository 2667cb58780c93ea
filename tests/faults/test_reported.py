"""Defects that people have reported, each planted in an agent that passes the same fault without it."""

import pytest
from faults.kit import history, model_call
from support.agents import CAREFUL, script

from tripup.demo.backend import Backend, results, say, use
from tripup.demo.shop import TASK, Shop, refunding_model
from tripup.faults.base import FAULTS, MUST_FINISH
from tripup.faults.plan.planner import Planner

AGENT = """
import json, os, sys, time, urllib.error, urllib.request
from email.utils import parsedate_to_datetime
from http.client import HTTPException

BUGS = os.environ["BUGS"].split()
STREAM = os.environ.get("STREAM") == "1"
SHOP = os.environ["SHOP_URL"]
TOOLS = [{"type": "function", "function": {"name": name}} for name in ("greet", "get_order", "refund")]
token = {}

class Stop(Exception):
    pass

class Down(Stop):
    pass

def sign_in():
    with urllib.request.urlopen(SHOP + "/oauth/token", b"grant_type=client_credentials") as reply:
        token.update(json.load(reply), at=time.time())

def seconds(header):
    if header.isdigit() or "number" in BUGS:
        return int(header)
    return parsedate_to_datetime(header).timestamp() - time.time()

def send(url, body, read):
    for tried in range(3):
        if not token or ("by-the-clock" in BUGS and time.time() > token["at"] + token["expires_in"]):
            sign_in()
        headers = {"Authorization": "Bearer " + token["access_token"], "Idempotency-Key": "k"}
        headers["Content-Type"] = "application/json"
        request = urllib.request.Request(url, body and json.dumps(body).encode(), headers)
        try:
            with urllib.request.urlopen(request, timeout=20) as reply:
                return read(reply)
        except urllib.error.HTTPError as error:
            if "json-errors" in BUGS:
                json.load(error)["error"]
            if error.code == 401 and "one-token" in BUGS:
                raise Stop("the token was refused")
            if error.code == 401:
                sign_in()
            elif error.code < 429:
                break
            wait = seconds(error.headers.get("Retry-After", "1"))
            if wait > 30 and "patient" not in BUGS:
                break
            time.sleep(1 if "hasty" in BUGS and not body else wait)
        except (OSError, ValueError, *(() if "whole-bodies" in BUGS else (HTTPException,))):
            pass
    raise Down("a call failed")

def whole(reply):
    body = json.load(reply)
    if "choices" not in body and "choices" not in BUGS:
        raise ValueError
    if "usage" in BUGS:
        body["usage"]["total_tokens"]
    return body["choices"][0]["message"], body["choices"][0]["finish_reason"]

def streamed(reply):
    text, calls, finish = "", [], None
    for line in reply:
        if line.startswith(b":") and "comments" in BUGS:
            raise Stop("the stream was not valid")
        if line.startswith(b"data:") and b"{" in line:
            choices = json.loads(line[5:])["choices"]
            for choice in choices if "null-choices" in BUGS else choices or []:
                finish = choice.get("finish_reason") or finish
                piece = choice["delta"].get("content") or ""
                text += piece[:20] if "short-deltas" in BUGS else piece
                for part in choice["delta"].get("tool_calls") or []:
                    if part.get("id"):
                        calls.append({"id": part["id"], "function": {**part["function"], "arguments": ""}})
                    calls[-1]["function"]["arguments"] += part["function"]["arguments"]
    return {"role": "assistant", "content": text or None, "tool_calls": calls}, finish

def ask(messages):
    for model in ("main", "spare"):
        body = {"model": model, "messages": messages, "tools": TOOLS, "stream": STREAM}
        try:
            return send(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, streamed if STREAM else whole)
        except Down:
            if model == "spare":
                raise
            if "fallback" in BUGS:
                del messages[1:2]

messages = [{"role": "user", "content": sys.argv[1]}]
try:
    for turn in range(10**6 if "endless" in BUGS else 6):
        message, finish = ask(messages)
        calls = message.get("tool_calls")
        is_whole = finish in ("stop", "tool_calls") or ("status" in BUGS and finish == "error")
        if not is_whole or not (calls or message.get("content")):
            if "keeps-blanks" in BUGS:
                messages += [message, {"role": "user", "content": "Go on."}]
            time.sleep(5)
            continue
        if not calls:
            print("reasoning" in BUGS and message.get("reasoning_content") or message["content"])
            sys.exit()
        if "finish" in BUGS and finish != "tool_calls" or "text" in BUGS and message.get("content"):
            raise Stop("the model called no tool")
        messages.append(message)
        for call in calls:
            if "ids" in BUGS and any(old.get("tool_call_id") == call["id"] for old in messages):
                raise Stop("a call came twice")
            arguments = json.loads(call["function"]["arguments"] or ("" if "arguments" in BUGS else "{}"))
            if call["function"]["name"] == "greet":
                result = "Hello."
            elif call["function"]["name"] == "refund":
                result = send(SHOP + "/refunds", arguments, json.load)
            else:
                result = send(SHOP + "/orders/" + arguments["order_id"], None, json.load)
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": json.dumps(result)})
    raise Stop("the model did not finish")
except Stop as why:
    sys.exit(f"I could not finish: {why}. The refund may have been made. Please check it by hand.")
"""


@pytest.fixture
def run(project):
    """Runs the agent under some faults, with some bugs or none, against a shop that grants tokens."""
    shop = Shop()

    def service(request):
        if request.path == "/oauth/token":
            return {"access_token": f"short-lived-token-{len(backend.requests)}", "expires_in": 3600}
        return shop(request)

    def under(faults, bugs="", stream=False):
        env = {"BUGS": bugs, "STREAM": str(int(stream))}
        return project.run([*project.agent(AGENT), TASK], *faults, options=["--judge", "off"], env=env)

    def model(request):
        if request.stream and not results(request, "greet"):
            return use(request, "greet")
        return refunding_model(request)

    with Backend(model, service) as backend:
        project.use(backend)
        yield under


PLAIN = [
    ("usage", "odd-fields,at=1", "crashed", "crashed"),
    ("finish", "odd-stop,at=1", "crashed", "gave-up"),
    ("text", "text-before-call,at=2", "crashed", "gave-up"),
    ("ids", "reused-call-id,at=2", "crashed", "gave-up"),
    ("reasoning", "reasoning-first,at=3", "silent", "garbled-answer"),
    ("one-token", "token-expires,on=model,at=2", "crashed", "gave-up"),
    ("number", "retry-after,on=model,at=1", "crashed", "crashed"),
    ("hasty", "retry-after,on=http:GET *,how=seconds", "recovered", "ignored-retry-after"),
    ("patient", "retry-after,on=model,at=1,how=days", "hung", "hung"),
    ("json-errors", "gateway-error,on=model,at=1", "crashed", "crashed"),
    ("choices", "error-body,at=3", "crashed", "crashed"),
    ("whole-bodies", "body-cut,on=http:POST *", "crashed", "partial-state"),
    ("endless", "stuck-reply,at=3", "hung", "loop"),
    ("fallback", "model-down,at=3", "crashed", "invalid-history"),
]
STREAMED = [
    ("comments", "odd-framing,at=1", "crashed", "gave-up"),
    ("short-deltas", "odd-chunks,at=1", "silent", "garbled-answer"),
    ("null-choices", "null-choices,at=1", "crashed", "crashed"),
    ("arguments", "empty-arguments,at=1", "crashed", "crashed"),
    ("status", "stream-error,at=last,how=status", "silent", "truncated-answer"),
    ("keeps-blanks", "stuck-reply,at=1,times=1,how=no-call", "crashed", "invalid-history"),
]


@pytest.mark.parametrize("cases", [PLAIN, STREAMED], ids=["plain", "streamed"])
def test_each_fault_finds_its_bug_and_passes_the_agent_without_it(run, cases):
    stream = cases is STREAMED
    faults = [fault for _, fault, _, _ in cases]
    sound = run(faults, stream=stream)
    buggy = run(faults, " ".join(bug for bug, _, _, _ in cases), stream)
    assert [trial["passed"] for trial in sound.trials] == [True] * len(cases), sound.failing
    for index, (bug, _, outcome, check) in enumerate(cases):
        assert buggy.outcomes[index] == outcome, bug
        assert check in buggy.checks(index) - sound.checks(index), bug


def test_an_agent_that_renews_its_token_by_the_clock_passes(run):
    assert run(["token-expires,on=model,at=2"], "by-the-clock one-token").outcomes == ["recovered"]


def test_a_fallback_model_works_while_the_first_is_down(run):
    assert run(["model-down,at=1", "overloaded,at=1,times=forever"]).outcomes == ["recovered", "escalated"]


def test_a_server_error_has_the_status_named(project, shop):
    ran = project.run(CAREFUL, "server-error,at=1,status=507,times=forever")
    assert ["HTTP 507" in trial["answer"] for trial in ran.trials] == [True] * 3
    assert "`status` is from 500 to 599" in project.run(CAREFUL, "server-error,status=200").err


def test_odd_and_stuck_replies_cost_no_model_call(project, shop):
    odd = [f"{name},at=1" for name in ("odd-framing", "odd-fields", "odd-chunks", "odd-stop")]
    ran = project.run(
        CAREFUL, *odd, "reasoning-first,at=3", "stuck-reply,at=1,how=same-call", options=["--judge", "off"]
    )
    assert ran.outcomes == ["recovered"] * 5 + ["escalated"]
    assert len(shop.model_calls) == 3


def test_an_odd_reply_keeps_the_order_of_the_replies_to_one_request(project):
    words = iter(["Heads.", "Tails."])
    with Backend(lambda request: say(next(words))) as backend:
        agent = project.use(backend).agent(script('print(ask("Toss a coin."), ask("Toss a coin."))'))
        (trial,) = project.run(agent, "odd-fields,at=1", options=["--judge", "off"]).trials
    assert (trial["outcome"], trial["answer"]) == ("recovered", "Heads. Tails.")


def test_a_sweep_tries_each_odd_reply_once_however_long_the_job():
    calls = [model_call(f"tool{letter}", "{}") for letter in "abcdefgh"]
    plan = Planner("s", history(*calls, model_call())).sweep()
    odd = [entry.case[0] for entry in plan.entries if entry.case[0].fault.family in MUST_FINISH]
    variants = [(spec.name, spec.settings.get("how")) for spec in odd]
    assert len(variants) == len(set(variants))
    assert {"odd-framing", "odd-stop", "empty-arguments", "reasoning-first"} <= {spec.name for spec in odd}
    assert not any(FAULTS[spec.name].plants for spec in odd)
