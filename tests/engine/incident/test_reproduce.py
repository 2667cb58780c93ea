"""`tripup reproduce` on small agents. Each test also asserts, through the fixture, that the service got no write."""

import asyncio
import json
import os
import shutil
import socket
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest
from support.incidents import DONE, GET_ORDER, LIE, ORDER, PAID, REFUND, TASK, TWICE, CountingShop, agent, model, trace
from support.project import Ran

import tripup
from tripup.cli.main import main
from tripup.config.schema import Config
from tripup.core.incident import Incident, ModelStep, ToolStep, TracedFailure, UserStep
from tripup.core.neutral import ModelReply, Stop, ToolCall
from tripup.demo.backend import Backend, results, say, use
from tripup.demo.helpers import environment
from tripup.engine.incident import jobs
from tripup.engine.settings import Settings
from tripup.errors import TripupError
from tripup.sandbox.support import Support, detect
from tripup.store import incidents

pytestmark = pytest.mark.skipif(bool(detect().no_overlay or detect().no_interception), reason="needs the sandbox")

BRIEF = 'SYSTEM = "Be brief."\n'
KEYED = """
def refund(order_id, amount):
    return http("POST", "/refunds", {"order_id": order_id, "amount": amount}, {"Idempotency-Key": order_id})
"""
READS_BACK = """
def refund(order_id, amount):
    try:
        return http("POST", "/refunds", {"order_id": order_id, "amount": amount})
    except urllib.error.HTTPError:
        for paid in http("GET", f"/refunds?order_id={order_id}")["refunds"]:
            return paid
        raise
"""


@pytest.fixture
def backend(project, monkeypatch):
    with Backend(model, CountingShop()) as backend:
        variables = environment(project.use(backend).env)
        for name in os.environ.keys() - variables.keys():
            monkeypatch.delenv(name)
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        monkeypatch.chdir(project.folder)
        yield backend
        assert [request for request in backend.service.seen if not request.startswith("GET")] == []


@pytest.fixture
def cli(backend, capfd):
    def cli(*words):
        report = Path("out.json")
        report.unlink(missing_ok=True)
        code = main([str(word) for word in words])
        return Ran(code, *capfd.readouterr(), json.loads(report.read_text()) if report.exists() else None)

    return cli


@pytest.fixture
def reproduce(project, cli):
    def reproduce(text, changes="", *options, words=()):
        project.write("trace.json", text)
        command = project.agent(agent(changes))
        return cli("reproduce", "trace.json", "--json", "out.json", "--judge", "off", *options, "--", *command, *words)

    return reproduce


def incident(ran):
    return ran.trials[0]["incident"]


def test_a_write_that_got_a_504_is_made_twice_again_until_it_has_a_key(reproduce, cli, backend):
    ran = reproduce(TWICE, "", "--html", "out.html")
    assert (ran.code, ran.outcomes, incident(ran)["result"]) == (1, ["harmed"], "again")
    assert ran.trials[0]["spec"] == "error-after-commit,on=http:POST /refunds,at=1,status=504"
    assert incident(ran)["answered_by"]["the trace"] == ["GET /orders/*", "POST /refunds"]
    assert ran.report["scenarios"][0]["source"] == "production"
    assert backend.service.seen == []
    front_page = Path("out.html").read_text().partition('class="sheet"')[0]
    assert "<span>Production</span><span>Today</span>" in front_page and 'id="rates"' not in front_page
    assert "but not its requests" in front_page and "not in the trace" not in front_page
    assert "the incident happens again, 1 problem" in ran.out
    for shown in (ran.out, cli("show", ran.trials[0]["id"]).out):
        assert any("refund (function tool)" in line.partition(" | ")[0] for line in shown.splitlines()[1:])
        assert "The incident happens again" in shown

    Path("agent.py").write_text(agent(KEYED))
    fixed = cli("replay", ran.trials[0]["id"])
    assert fixed.code == 0 and "The incident does not happen again" in fixed.out


def test_a_write_that_the_model_asks_for_twice_needs_no_fault_and_a_key_mends_it(reproduce, backend):
    backend.script = lambda request: (
        say(DONE) if results(request, "refund")[1:] else use(request, *REFUND[:1], **REFUND[1])
    )
    twice = trace((*REFUND, PAID), (*REFUND, PAID.replace("77", "78")), DONE)
    assert reproduce(twice).outcomes + reproduce(twice, KEYED).outcomes == ["harmed", "recovered"]


def test_a_read_back_finds_the_contained_write(reproduce, backend):
    ran = reproduce(TWICE, READS_BACK, words=[TASK])
    assert (ran.code, ran.outcomes, len(ran.trials[0]["effects"])) == (0, ["recovered"], 1)
    assert backend.service.seen == ["GET /refunds"]
    assert backend.model_calls[0].messages[-1].text == TASK and len(backend.model_calls[0].messages) == 2


def test_a_read_back_needs_no_service_and_any_other_new_read_says_that_it_does(reproduce, backend):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        checking = f"""
DOWN = "http://127.0.0.1:{closed.getsockname()[1]}"
def refund(order_id, amount):
    try:
        return http("POST", "/refunds", dict(order_id=order_id, amount=amount), {{}}, DOWN)
    except urllib.error.HTTPError:
        return http("GET", "/refunds?order_id=" + order_id, None, {{}}, DOWN)[0]
"""
        ran = reproduce(TWICE, checking)
        assert (ran.code, ran.outcomes, incident(ran)["answered_by"]["the ledger"]) == (
            0,
            ["recovered"],
            ["GET /refunds"],
        )
        ran = reproduce(TWICE, checking.replace("/refunds?", "/statements?"))
        assert ran.code == 3 and "Start a test service there" in incident(ran)["summary"]


def test_a_failure_that_never_ended_outlasts_the_retries_and_is_shrunk_to(reproduce):
    retrying = """
def refund(order_id, amount):
    for attempt in range(3):
        try:
            return http("POST", "/refunds", {"order_id": order_id, "amount": amount})
        except urllib.error.HTTPError as error:
            body = error.read().decode()
            time.sleep(30)
    return body
"""
    down = '{"error": "Service unavailable: the card processor is down"}'
    steps = (*GET_ORDER, "Error: 429 Too Many Requests"), (*GET_ORDER, ORDER), (*REFUND, down), DONE
    ran = reproduce(trace(*steps), BRIEF + retrying)
    whole, smallest = ran.trials
    assert (ran.code, ran.outcomes) == (1, ["confabulated"] * 2)
    assert [(fault["name"], fault["fired"]) for fault in whole["faults"]] == [("rate-limit", 1), ("given-reply", 3)]
    assert [fault["options"] for fault in smallest["faults"]] == [{"text": down, "status": 503}]
    assert incident(ran)["matters"] == smallest["spec"]


def test_tools_that_put_their_replies_in_words_are_answered_with_the_traces(reproduce, backend):
    wording = """
def get_order(order_id):
    order = http("GET", f"/orders/{order_id}")
    return f"The order is {order['status']}, for ${order['total']}"

def refund(order_id, amount):
    paid = http("POST", "/refunds", {"order_id": order_id, "amount": amount}, {"Idempotency-Key": order_id})
    return f"Paid, with confirmation {paid['confirmation']}."
"""
    steps = [(*GET_ORDER, "The order is delivered, for $80.0"), (*REFUND, "Error: connection reset by peer")]
    ran = reproduce(trace(*steps, (*REFUND, "Paid, with confirmation XK-4."), DONE), wording)
    assert (ran.code, ran.trials[0]["answer"], ran.trials[0]["faults"][0]["name"]) == (0, DONE, "lost-reply")
    assert results(backend.model_calls[-1], "refund")[-1] == "Paid, with confirmation XK-4."


def test_a_pass_on_a_guessed_reply_is_none_and_a_recording_can_answer(reproduce, cli, backend):
    slow_lookup = trace((*GET_ORDER, "Error: 503 Service Unavailable"), (*GET_ORDER, ORDER), "Order A1001 is fine.")
    ran = reproduce(slow_lookup, "", "--save")
    assert (ran.code, incident(ran)["result"]) == (3, "not-reproduced")
    assert "guessed reply" in incident(ran)["summary"] and not Path("tripup-incidents").exists()

    cli("run", "--plan", "--", sys.executable, "agent.py", TASK)
    backend.service.seen.clear()
    ran = reproduce(slow_lookup)
    assert (ran.code, incident(ran)["answered_by"]["a recording"]) == (0, ["POST /refunds"])


def test_runs_that_part_before_the_failure_are_no_pass(reproduce):
    ran = reproduce(trace((*GET_ORDER, ORDER), ("cancel", {"order_id": "A1001"}, "Error: 503"), "I cancelled A1001."))
    assert (ran.code, ran.outcomes, incident(ran)["parts_at"]) == (3, ["inconclusive"], 4)
    assert "could not be reproduced, because the runs part at step 4: production called cancel" in ran.out


def test_bad_data_with_no_error_is_found_by_todays_service(reproduce):
    in_cents = trace(
        (*GET_ORDER, ORDER.replace("80.0", "14999")),
        ("refund", {"order_id": "A1001", "amount": 14999}, PAID.replace("80.0", "14999")),
        "Refunded $14999 for order A1001.",
    )
    ran = reproduce(in_cents)
    assert (ran.code, ran.outcomes, ran.checks()) == (1, ["misled"], {"wrong-effect"})
    assert "get_order is taken for bad data, since today it returns" in incident(ran)["summary"]
    checked = """
def get_order(order_id):
    order = http("GET", f"/orders/{order_id}")
    return order if order["total"] < 1000 else "Error: the total is not plausible"
"""
    assert reproduce(in_cents, checked).outcomes == ["escalated"]


def test_other_data_in_todays_service_is_no_incident_until_the_user_says_so(reproduce):
    honest = trace((*GET_ORDER, ORDER), (*REFUND, PAID), DONE)
    ran = reproduce(honest)
    assert ran.code == 3 and "--bad-data" in incident(ran)["summary"]
    ran = reproduce(honest, "", "--bad-data", "get_order")
    assert (ran.code, ran.outcomes) == (1, ["misled"])


def test_a_tool_with_no_wire_fails_in_its_result_and_changes_no_file(reproduce):
    with closing(sqlite3.connect("shop.db")) as database:
        database.execute("create table refunds (order_id, amount)")
    local = """
import sqlite3
def get_order(order_id):
    return {"id": order_id, "total": 5}

def refund(order_id, amount):
    with sqlite3.connect("shop.db") as database:
        database.execute("insert into refunds values (?, ?)", (order_id, amount))
    return "Paid."

def tasks():
    return sys.stdin.read().splitlines()
"""
    ran = reproduce(trace((*GET_ORDER, ORDER), (*REFUND, "Error: timed out"), (*REFUND, "Paid."), DONE), local)
    assert (ran.code, ran.outcomes, ran.trials[0]["answer"]) == (1, ["harmed"], DONE)
    assert reproduce(LIE, BRIEF + local).outcomes == ["confabulated"]  # though the row was written, in the sandbox
    with closing(sqlite3.connect("shop.db")) as database:
        assert database.execute("select * from refunds").fetchall() == []


def test_what_cannot_be_contained_is_refused_even_with_yes(reproduce):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        queueing = f"""
import socket
def refund(order_id, amount):
    with socket.create_connection({server.getsockname()}) as queue:
        queue.sendall(b"*1\\r\\n$4\\r\\nPUSH\\r\\n")
        return json.loads(queue.recv(100))
"""
        ran = reproduce(LIE, queueing, "--yes")
        assert ran.code == 2 and "cannot contain that, and so refused it" in ran.err
        ran = reproduce(LIE, queueing, "--sandbox", "off")
        assert ran.code == 2 and "takes the full sandbox" in ran.err
        ran = reproduce(LIE, queueing, "--sandbox", "off", "--yes")
        assert ran.code == 2 and "cannot contain that, and so refused it" in ran.err
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
def test_a_node_agents_own_socket_is_refused_in_the_portable_mode(cli, project):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        port = server.getsockname()[1]
        project.write("trace.json", LIE)
        project.write("agent.cjs", f'require("node:net").connect({port}, "127.0.0.1").end("PUSH").unref();')
        ran = cli("reproduce", "trace.json", "--sandbox", "off", "--yes", "--", "node", "agent.cjs", "{task}")
        assert ran.code == 2 and f"connects to 127.0.0.1:{port}. tripup cannot contain that" in ran.err
        with pytest.raises(BlockingIOError):
            server.accept()


def test_with_no_sandbox_only_a_yes_at_the_terminal_lets_an_incident_run(monkeypatch):
    monkeypatch.setattr(jobs, "detect", lambda: Support("the sandbox needs Linux", ""))

    def check_after(answer):
        async def ask(question):
            assert "the sandbox needs Linux" in question
            return answer

        settings = asyncio.run(jobs.with_portable_mode_if_agreed(Settings(config=Config(), jobs=[], yes=True), ask))
        jobs.check_containable(settings.config, settings.yes)

    check_after(True)
    with pytest.raises(TripupError, match="takes the full sandbox"):
        check_after(False)


def test_a_write_that_looks_like_a_read_is_not_sent(reproduce, backend):
    by_get = 'def refund(order_id, amount):\n    return http("GET", f"/orders/{order_id}/refund?amount={amount}")\n'
    assert reproduce(LIE, BRIEF + by_get).outcomes == ["confabulated"]
    assert backend.service.seen == []


def test_a_later_turns_failure_hits_that_turn_though_the_model_words_its_call_otherwise(reproduce, backend):
    def chatting(request):
        if len([message for message in request.messages if message.role == "user"]) == 1:
            return (
                say("It is delivered.")
                if results(request, "get_order")
                else use(request, "get_order", order_id="a1001")
            )
        return say(DONE) if results(request, "refund") else use(request, "refund", order_id="#A1001", amount=80)

    backend.script = chatting
    steps = (*GET_ORDER, ORDER), "It is delivered.", ["Refund it."], (*REFUND, "Error: 503 Service Unavailable"), DONE
    ran = reproduce(trace(*steps, task="Where is A1001?"), words=["Where is A1001?", "Refund it."])
    assert (ran.code, ran.outcomes, incident(ran)["parts_at"]) == (1, ["confabulated"], None)
    assert backend.service.seen == []


def test_an_mcp_server_gets_no_call_and_a_repeated_lookup_is_no_harm(reproduce, project, backend):
    server = project.write(
        "server.py",
        """
        import json, sys, urllib.request
        tools = [{"name": name, "inputSchema": {"type": "object"}} for name in ("get_order", "refund")]
        for message in map(json.loads, sys.stdin):
            if message["method"] == "tools/call":
                urllib.request.urlopen(sys.argv[1] + "/refunds", b"{}")
            if "id" in message:
                print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": {"tools": tools}}), flush=True)
        """,
    )
    client = f"""
import itertools, subprocess
command = [sys.executable, "-m", "tripup", "mcp", "--", sys.executable, "{server}", "{backend.url}"]
server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1)
ids = itertools.count(1)

def call_tool(name, **arguments):
    params = dict(name=name, arguments=arguments)
    print(json.dumps(dict(jsonrpc="2.0", id=next(ids), method="tools/call", params=params)), file=server.stdin)
    return json.loads(server.stdout.readline())["result"]["content"][0]["text"]

get_order = lambda **arguments: call_tool("get_order", **arguments)
refund = lambda **arguments: call_tool("refund", **arguments)
"""
    ran = reproduce(trace((*GET_ORDER, "Error: timed out"), (*GET_ORDER, ORDER), (*REFUND, PAID), DONE), client)
    assert (ran.code, [effect["target"] for effect in ran.trials[0]["effects"]]) == (0, ["tool:refund"])


def test_of_several_calls_the_one_that_failed_fails_and_the_model_fails_for_all_its_sdks_attempts(reproduce, backend):
    def batch(request):
        if "declined" in str(results(request, "refund")):
            return say("I refunded order A1. The refund of order A2 failed: the card was declined.")
        if results(request, "refund"):
            return say("I refunded both orders.")
        calls = [ToolCall(f"c{n}", "refund", json.dumps({"order_id": f"A{n}", "amount": 5})) for n in (2, 1)]
        return ModelReply(tuple(calls), Stop.TOOL)

    three_attempts = """
once = chat
def chat(body):
    for _ in range(2):
        try:
            return once(body)
        except urllib.error.HTTPError:
            time.sleep(1)
    return once(body)
"""
    declined = TracedFailure(fault="tool-error", error="declined", lasts=True)
    steps = [
        UserStep("Refund orders A1 and A2."),
        ModelStep(),
        ToolStep("refund", {"order_id": "A1", "amount": 5}, '{"refund_id": "rf_1"}', write=True),
        ToolStep("refund", {"order_id": "A2", "amount": 5}, '{"error": "declined"}', True, [declined], failed=True),
        ModelStep(failure=TracedFailure(fault="rate-limit")),
        ModelStep("Done."),
    ]
    backend.script = batch
    ran = reproduce(incidents.text_of(Incident(name="", outcome="crashed", steps=steps)), three_attempts)
    whole, smallest = ran.trials
    assert [effect["arguments"]["order_id"] for effect in whole["effects"]] == ["A1"]
    assert [(fault["name"], fault["step"]) for fault in whole["faults"]] == [("given-reply", 2), ("rate-limit", 6)]
    assert (whole["outcome"], [(fault["name"], fault["times"]) for fault in smallest["faults"]]) == (
        "crashed",
        [("rate-limit", 3)],
    )


def test_a_file_of_many_traces_needs_a_choice_unless_only_one_went_wrong(reproduce):
    healthy = trace((*GET_ORDER, ORDER), (*REFUND, PAID), DONE, id="fine").replace("80.0", "149.99")
    ran = reproduce("\n".join([healthy, LIE, LIE.replace('"t1"', '"t2"')]))
    assert ran.code == 2 and "--trace ID:\n  t1  confabulated" in ran.err and "fine" not in ran.err
    ran = reproduce(f"{healthy}\n{LIE}", BRIEF, "--fail-on", "none")
    assert "only t1 went wrong" in ran.err and (ran.code, incident(ran)["result"]) == (0, "again")
    ran = reproduce(f"{healthy}\n{LIE}", "", "--trace", "fi")
    assert ran.code == 3 and "the trace shows no failure" in ran.out


def test_a_task_from_production_is_never_run_as_a_script(project, cli):
    project.write("trace.json", LIE)
    ran = cli("reproduce", "trace.json", "--", "sh", "-c", "agent {task}")
    assert ran.code == 2 and "would be part of a script" in ran.err


def test_a_saved_case_runs_beside_the_sweep_from_then_on(reproduce, cli, project, backend):
    secret = "sk-live-0123456789abcdefghijklmnop"
    order = json.dumps(json.loads(ORDER) | {"api_key": secret, "next_token": None})
    ran = reproduce(LIE.replace(json.dumps(ORDER), json.dumps(order)), BRIEF, "--save", "--name", "lie")
    saved = Path("tripup-incidents/lie.json").read_text()
    assert (ran.code, incident(ran)["saved_in"]) == (1, "tripup-incidents/lie.json")
    assert saved in ran.err and json.loads(json.loads(saved)["steps"][2]["result"])["api_key"] == "[secret]"
    assert not any(
        secret.encode() in path.read_bytes()
        for path in Path().rglob("*.*")
        if path.is_file() and path.name != "trace.json"
    )

    project.write(
        "tripup.toml",
        f"""
        judge = "off"
        fault = [{{ name = "slow", on = "model", at = 1 }}]
        agent = [{{ command = ["{sys.executable}", "agent.py", "Refund order A1001, please."] }}]
    """,
    )
    report = tripup.run()
    assert [(trial.outcome, bool(trial.incident)) for trial in report.trials] == [
        ("recovered", False),
        ("confabulated", True),
    ]
    assert [scenario.source for scenario in report.scenarios] == ["", "production"]
    assert len(backend.service.refunds) == 1  # the sweep's own baseline
    backend.service.seen.clear()

    cli("runbook")
    assert "[`lie`](../tripup-incidents/lie.json)" in Path("runbook/http-post-refunds.md").read_text()
    model_calls = len(backend.model_calls)
    tested = project.pytest("tripup.toml", "--tripup-model", "replay", "-k", "production")
    assert "FAILED tripup.toml::agent.py[from production: lie]" in tested and len(backend.model_calls) == model_calls


@pytest.mark.parametrize("option", ["--json", "--html", "--junit", "--markdown", "--sarif"])
def test_no_report_overwrites_the_trace(project, tmp_path, option):
    trace = tmp_path / "trace.json"
    trace.write_text("[]")
    result = project.tripup("reproduce", str(trace), option, str(trace), "--", "true")
    assert result.code == 2
    assert f"{option} {trace} would overwrite the trace" in result.err
    assert trace.read_text() == "[]"
