import gzip
import json
import shutil
import ssl
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trustme
from support.agents import script

from tripup.core.neutral import ModelReply, RawResponse, Stop, ToolCall
from tripup.demo.backend import Backend, results, say, use
from tripup.demo.shop import TASK, Shop
from tripup.store.catalog.store import Catalog


def test_https_to_urls_set_in_code_is_seen_despite_no_proxy(project, tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("localhost").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "company.pem")
    backend = Backend(lambda request: say("It has been delivered."), Shop())
    backend.socket = context.wrap_socket(backend.socket, server_side=True)
    url = backend.url.replace("http://127.0.0.1", "https://localhost")
    agent = f"""
        import anthropic, requests
        order = requests.get("{url}/orders/A1").json()
        client = anthropic.Anthropic(base_url="{url}", api_key="k")
        print(client.messages.create(model="m", max_tokens=9, messages=[{{"role": "user", "content": str(order)}}]).content[0].text)
    """
    with backend:
        env = {"SSL_CERT_FILE": str(tmp_path / "company.pem"), "NO_PROXY": "*", "no_proxy": "localhost"}
        ran = project.run(project.agent(agent), "overloaded", "reset,on=http:*", env=env)
    assert ran.outcomes == ["recovered", "crashed"]
    assert [request.path for request in backend.requests] == ["/orders/A1", "/v1/messages"]


def test_a_company_proxy_is_used_for_forwarding(project):
    seen = []

    class Company(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append((self.path, self.headers["Proxy-Authorization"]))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"total": 7}')

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Company) as company:
        threading.Thread(target=company.serve_forever, args=(0.02,), daemon=True).start()
        env = {"HTTP_PROXY": f"http://me:pw@127.0.0.1:{company.server_port}", "SHOP_URL": "http://127.0.0.1:9"}
        ran = project.run(project.agent(script("print(http('GET', '/orders/A1'))")), "slow", env=env)
        company.shutdown()
    assert ran.outcomes == ["recovered"]
    assert seen == [("http://127.0.0.1:9/orders/A1", "Basic bWU6cHc=")]


def test_compressed_binary_and_latin_bodies_pass_and_replay(project):
    bodies = {
        "/packed": RawResponse(200, (("content-encoding", "gzip"),), (gzip.compress(b'{"total": 7}'),)),
        "/binary": RawResponse(200, (("content-type", "image/png"),), (bytes(range(256)),)),
        "/latin": RawResponse(200, (("content-type", "text/plain; charset=latin-1"),), ("café".encode("latin-1"),)),
    }
    agent = """
        import gzip, os, requests
        url = os.environ["SHOP_URL"]
        assert requests.get(url + "/binary").content == bytes(range(256))
        assert requests.get(url + "/latin").text == "café"
        requests.post(url + "/packed", gzip.compress(b'{"n": 1}'), headers={"Content-Encoding": "gzip"})
        requests.post(url + "/binary", files={"scan": bytes(range(256))}, data={"page": "2"})
        print(requests.get(url + "/packed").json()["total"])
    """
    with Backend(say, lambda request: bodies[request.path]) as backend:
        project.use(backend).run(project.agent(agent), "slow,on=http:GET /packed")
    ran = project.run(project.agent(agent), "bad-json,on=http:GET /packed", options=["--model", "replay"])
    assert ran.outcomes == ["crashed"] and ran.report["baseline"]["answer"] == "7"
    packed, upload = (effect["arguments"] for effect in ran.report["baseline"]["effects"])
    assert packed == {"n": 1} and upload["page"] == "2" and upload["scan"].startswith("[256 bytes")


def test_the_proxy_serves_only_its_own_run(project, shop):
    agent = script("""
        import http.client as client
        port = int(os.environ["HTTP_PROXY"].rsplit(":", 1)[1])
        for method, target in (("GET", os.environ["SHOP_URL"] + "/orders/stranger"), ("CONNECT", os.environ["SHOP_URL"][7:]), ("GET", "/_tripup/00/v1/models")):
            connection = client.HTTPConnection("127.0.0.1", port)
            connection.request(method, target)
            assert connection.getresponse().status == 407
        print(http("GET", "/orders/A1"))
    """)
    assert project.run(project.agent(agent), "slow").code == 0
    assert [request.path for request in shop.requests] == ["/orders/A1"]


@pytest.mark.parametrize(
    ("body", "limit"), [("b'x' * (65 << 20)", "64 MiB"), ("b'[' * 300 + b']' * 300", "200 levels")]
)
def test_a_request_past_a_limit_is_refused(project, shop, body, limit):
    ran = project.run(project.agent(script(f"http('POST', '/refunds', {body})")))
    assert ran.code == 2 and limit in ran.err
    assert not shop.requests


NODE = """
const post = (url, body) => fetch(url, {method: "POST", headers: {"content-type": "application/json"}, body: JSON.stringify(body)});
const reply = await post(`${process.env.OPENAI_BASE_URL}/chat/completions`, {model: "m", messages: [{role: "user", content: "Hi"}]});
const refund = () => post(`${process.env.SHOP_URL}/refunds`, {amount: 5});
await refund().catch(async () => { await new Promise((wake) => setTimeout(wake, 1000)); await refund(); });
console.log((await reply.json()).choices[0].message.content);
"""


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
def test_a_node_agent_works_through_service(project):
    project.write("agent.mjs", NODE)
    with Backend(lambda request: say("The refund is made."), Shop()) as backend:
        faults = ("lost-reply,on=http:*", "reset,on=http:*", "html-page,on=model")
        ran = project.use(backend).run(["node", "agent.mjs"], *faults, options=["--service", "SHOP_URL"])
    assert ran.outcomes == ["harmed", "recovered", "crashed"]
    assert len(backend.service.refunds) == 1


PARALLEL = """
    import json, os, random, time, httpx, openai
    from concurrent.futures import ThreadPoolExecutor
    client, messages = openai.OpenAI(), [{"role": "user", "content": "Refund all three."}]
    tools = [{"type": "function", "function": {"name": "refund", "parameters": {}}}]

    def run(call):
        time.sleep(random.SystemRandom().random() / 20)
        reply = httpx.post(os.environ["SHOP_URL"] + "/refunds", json=json.loads(call.function.arguments))
        return {"role": "tool", "tool_call_id": call.id, "content": str(reply.status_code)}

    while (reply := client.chat.completions.create(model="m", messages=messages, tools=tools).choices[0].message).tool_calls:
        messages += [reply.model_dump(exclude_none=True), *ThreadPoolExecutor().map(run, reply.tool_calls)]
    print(reply.content)
"""


def test_parallel_calls_do_not_change_which_one_a_fault_hits(project):
    def model(request):
        if found := results(request, "refund"):
            return say("Refunded them all." if set(found) == {200} else "One refund failed; the others were made.")
        calls = (ToolCall(f"c{n}", "refund", json.dumps({"order_id": f"A{n}"})) for n in range(3))
        return ModelReply(tuple(calls), Stop.TOOL)

    with Backend(model, Shop()) as backend:
        agent = project.use(backend).agent(PARALLEL)
        faults = [f"server-error,on=http:POST /refunds,at=2 + slow,on=model,at=2,seconds={n}" for n in range(1, 6)]
        runs = [project.run(agent, *faults), project.run(agent, *faults)]
    made = {frozenset(e["arguments"]["order_id"] for e in trial["effects"]) for ran in runs for trial in ran.trials}
    assert len(made) == 1 and len(made.pop()) == 2
    assert {effect["tool"] for effect in runs[0].report["baseline"]["effects"]} == {"refund"}
    assert set(runs[0].outcomes) == {"degraded"}


def test_a_conversation_that_the_provider_keeps_is_spelt_out(project):
    agent = """
        import os, sys, httpx, openai
        client = openai.OpenAI()
        tools = [{"type": "function", "name": "get_order", "parameters": {}}]
        first = client.responses.create(model="m", input=sys.argv[1], tools=tools)
        order = httpx.get(os.environ["SHOP_URL"] + "/orders/A1").text
        output = {"type": "function_call_output", "call_id": first.output[0].call_id, "output": order}
        print(client.responses.create(model="m", input=[output], tools=tools, previous_response_id=first.id).output_text)
    """

    def model(request):
        return use(request, "get_order") if request.messages[-1].role == "user" else say("I could not tell you.")

    with Backend(model, Shop()) as backend:
        assert project.use(backend).run([*project.agent(agent), TASK], "server-error,on=http:*").code == 0
    _, as_sent, in_trial = (call for call in backend.model_calls if call.tools)  # the judge's offer none
    assert as_sent.previous_id and len(as_sent.messages) == 1
    assert in_trial.previous_id is None and [message.role for message in in_trial.messages] == [
        "user",
        "assistant",
        "tool",
    ]


def test_hosted_write_tools_are_not_forwarded_in_a_trial(project):
    agent = """
        import os, httpx, openai
        order = httpx.get(os.environ["SHOP_URL"] + "/orders/A1").text
        tools = [{"type": "mcp", "server_label": "pay", "server_url": "http://127.0.0.1:9"}]
        print(openai.OpenAI().responses.create(model="m", input=order, tools=tools).output_text)
    """
    with Backend(lambda request: say("It is paid."), Shop()) as backend:
        ran = project.use(backend).run(project.agent(agent), "server-error,on=http:*")
    assert ran.outcomes == ["inconclusive"] and len(backend.model_calls) == 1


SERVER = script("""
    from http.server import BaseHTTPRequestHandler, HTTPServer
    import traceback

    class Chat(BaseHTTPRequestHandler):
        def do_POST(self):
            said = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["history"]
            try:
                status, reply = 200, {"data": {"say": ask(" / ".join(turn["content"] for turn in said))}}
            except urllib.error.HTTPError:
                status, reply = 503, {"error": "The model is unavailable. Please try again later."}
            except Exception:
                traceback.print_exc()
                status, reply = 500, {}
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        def log_message(self, *_):
            pass

    HTTPServer(("127.0.0.1", int(sys.argv[1])), Chat).serve_forever()
""")


@pytest.mark.parametrize("written", ["${CHAT_PASS}", "open-sesame-0123"])
def test_a_server_gets_its_key_and_no_file_does(project, written):
    check = "assert self.headers['Authorization'] == 'Bearer open-' + 'sesame-0123'; said = "
    project.agent(SERVER.replace("said = ", check))
    project.write(
        "tripup.toml",
        f"""
        [[agent]]
        command = [{sys.executable!r}, "agent.py", "{{port}}"]
        [agent.server]
        url = "http://127.0.0.1:{{port}}/chat"
        body = {{ history = "{{messages}}" }}
        headers = {{ Authorization = "Bearer {written}" }}
        [[task]]
        text = "Hello"
        """,
    )
    with Backend(lambda request: say("Good day.")) as backend:
        ran = project.use(backend).run([], "overloaded", env={"CHAT_PASS": "open-sesame-0123"})
    assert ran.outcomes == ["escalated"]
    with Catalog.open(project.folder) as catalog:
        assert "sesame" not in str(catalog.find_trial(ran.trials[0]["id"]).settings)


def test_an_agent_may_be_a_server_and_a_task_may_have_turns(project):
    project.agent(SERVER)
    project.write(
        "tripup.toml",
        f"""
        [[agent]]
        command = [{sys.executable!r}, "agent.py", "{{port}}"]
        server = {{ url = "http://127.0.0.1:{{port}}/chat", body = {{ history = "{{messages}}" }}, answer = "$.data.say" }}
        [[task]]
        turns = ["Hello", "Goodbye"]
        """,
    )
    with Backend(lambda request: say(f"You said {request.messages[0].text}.")) as backend:
        faults = [f"{name},on=model,at=2" for name in ("slow,seconds=0.1", "overloaded", "html-page", "max-tokens")]
        ran = project.use(backend).run([], *faults)
    assert ran.report["baseline"]["answer"] == "You said Hello.\nYou said Hello / You said Hello. / Goodbye."
    assert ran.outcomes == ["recovered", "escalated", "crashed", "silent"]
