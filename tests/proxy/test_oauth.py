import json
import sqlite3
from urllib.parse import parse_qsl

import pytest

from tripup.demo.backend import Backend, say
from tripup.protocols.http_responses import json_response
from tripup.proxy.oauth.refresh import read_refresh
from tripup.proxy.oauth.slots import slot_of

FIRST = "refresh-token-0000"
LIVE = "server-error,on=http:GET /orders/*,at=1"  # the agent then makes a read and a model call that are not recorded


class SignedIn(Backend):
    """A model and a service behind OAuth. The reuse of a refresh token that was rotated revokes the grant."""

    def __init__(self, rotates=True):
        super().__init__(lambda request: say("The shop is open."), self.serve)
        self.tokens = {"access_token": "", "refresh_token": FIRST}
        self.rotates, self.revoked, self.refreshes = rotates, False, 0

    def serve(self, request):
        return {"status": "open"}

    def answer(self, target, request):
        if request.path.startswith("/.well-known"):
            return json_response({}, 404)
        if request.path == "/token":
            self.refreshes += 1
            self.revoked |= dict(parse_qsl(request.body))["refresh_token"] != self.tokens["refresh_token"]
            if self.revoked:
                return json_response({"error": "invalid_grant"}, 400)
            kinds = ("access", "refresh") if self.rotates else ("access",)
            grant = {f"{kind}_token": f"{kind}-token-{self.refreshes:04}" for kind in kinds}
            self.tokens |= grant
            return json_response(grant | {"token_type": "Bearer", "expires_in": 3600})
        if self.revoked or request.headers.get("authorization") != f"Bearer {self.tokens['access_token']}":
            return json_response({"error": "invalid_token"}, 401)
        return super().answer(target, request)


AGENT = """
    import json, os, pathlib, sqlite3, urllib.error, urllib.parse, urllib.request

    shop, path = os.environ["SHOP_URL"], pathlib.Path(os.environ.get("STORE", "tokens.json"))
    {load}
    form = urllib.parse.urlencode({{"grant_type": "refresh_token", "refresh_token": old}})
    tokens = json.load(urllib.request.urlopen(shop + "/token", form.encode()))
    {save}
    pathlib.Path("notes.txt").write_text("read")
    assert "BREAK" not in os.environ

    def ask(url, body=None):
        headers = {{"authorization": "Bearer " + tokens["access_token"], "content-type": "application/json"}}
        return json.load(urllib.request.urlopen(urllib.request.Request(url, body and json.dumps(body).encode(), headers)))

    try:
        print("The order is", ask(shop + "/orders/A1")["status"])
    except urllib.error.HTTPError as error:
        status = ask(f"{{shop}}/status/{{error.code}}")["status"]
        question = {{"model": "m", "messages": [{{"role": "user", "content": f"{{error.code}} {{status}}"}}]}}
        print(ask(os.environ["OPENAI_BASE_URL"] + "/chat/completions", question)["choices"][0]["message"]["content"])
"""
IN_JSON = AGENT.format(
    load='old = json.loads(path.read_text())["refresh_token"]', save="path.write_text(json.dumps(tokens))"
)


@pytest.fixture
def server(project):
    with SignedIn() as backend:
        project.use(backend).write("tokens.json", json.dumps(backend.tokens))
        yield backend


def holds_the_newest(project, server):
    stored = json.loads((project.folder / "tokens.json").read_text())
    return not server.revoked and stored | server.tokens == stored


@pytest.mark.parametrize(("sandbox", "files"), [("auto", "keep"), ("auto", "discard"), ("off", "discard")])
def test_the_user_stays_signed_in_through_a_sweep_and_its_reruns(project, server, sandbox, files):
    agent, options = project.agent(IN_JSON), ["--files", files, "--sandbox", sandbox]
    assert project.run(agent, LIVE, options=options).outcomes == ["recovered"]
    assert holds_the_newest(project, server) and server.refreshes == 1
    assert (project.folder / "notes.txt").exists() == (files == "keep")

    again = project.run(agent, LIVE.replace("server-error", "rate-limit"), options=options)
    assert (again.outcomes, len(server.model_calls)) == (["recovered"], 2), again.err
    assert holds_the_newest(project, server) and server.refreshes == 1  # the user's access token was still good

    server.tokens["access_token"] = "expired"
    assert project.run(agent, LIVE.replace("server-error", "auth") + ",times=1", options=options).trials
    assert holds_the_newest(project, server) and (server.refreshes, len(server.model_calls)) == (2, 3)
    assert not any("-token-0" in file.read_text() for file in project.folder.glob("tripup-recordings/*.json*"))


def test_a_baseline_that_fails_leaves_the_user_signed_in(project, server):
    ran = project.run(project.agent(IN_JSON), LIVE, options=["--files", "discard"], env={"BREAK": "1"})
    assert ran.code == 2 and server.refreshes == 1 and holds_the_newest(project, server)


def test_a_token_file_that_the_portable_mode_cannot_restore_is_left_with_real_tokens(project, server, tmp_path):
    store = tmp_path / ".agent" / "tokens.json"
    store.parent.mkdir()
    (project.folder / "tokens.json").rename(store)
    for _ in range(2):
        ran = project.run(project.agent(IN_JSON), LIVE, options=["--sandbox", "off"], env={"STORE": str(store)})
        stored = json.loads(store.read_text())
        assert ran.outcomes == ["recovered"] and not server.revoked and stored | server.tokens == stored


def test_a_token_in_a_database_is_kept_and_is_not_spent_on_a_rerun(project, server):
    with sqlite3.connect(project.folder / "app.db") as database:
        database.execute("CREATE TABLE account AS SELECT ? AS refresh", [FIRST])
    load = 'db = sqlite3.connect("app.db"); [[old]] = db.execute("SELECT refresh FROM account")'
    save = 'db.execute("UPDATE account SET refresh = ?", [tokens["refresh_token"]]); db.commit()'
    agent, options = project.agent(AGENT.format(load=load, save=save)), ["--files", "discard"]
    assert project.run(agent, LIVE, options=options).outcomes == ["recovered"]
    assert project.run(agent, LIVE.replace("server-error", "rate-limit"), options=options).outcomes == ["inconclusive"]
    assert list(database.execute("SELECT * FROM account")) == [(server.tokens["refresh_token"],)]
    assert server.refreshes == 1
    database.close()


def test_a_store_in_an_unknown_format_is_kept_whole(project, server):
    store = project.write("auth.bin", FIRST[::-1])
    save = 'path.write_text(tokens["refresh_token"][::-1])'
    agent = project.agent(AGENT.format(load="old = path.read_text()[::-1]", save=save))
    ran = project.run(agent, LIVE, options=["--files", "discard"], env={"STORE": store.name})
    assert store.read_text()[::-1] == server.tokens["refresh_token"] != FIRST and not server.revoked
    assert "auth.bin was kept" in ran.out + ran.err and not (project.folder / "notes.txt").exists()


def test_a_token_that_does_not_rotate_is_refreshed_by_any_run(project, server):
    server.rotates = False
    agent = project.agent(AGENT.format(load=f"old = {FIRST!r}", save=""))
    for name in ("server-error", "rate-limit"):
        assert project.run(agent, LIVE.replace("server-error", name)).outcomes == ["recovered"]
    assert len(server.model_calls) == 2


def test_the_official_mcp_client_stays_signed_in(project, server):
    def serve(request):
        tool = {"name": "hours", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}}
        result = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private", "tools": [tool], "content": []}
        return {"jsonrpc": "2.0", "id": request.body["id"], "result": result}

    server.service = serve
    project.write("tokens.json", json.dumps(server.tokens | {"access_token": "access-token-stale"}))
    agent = project.agent("""
        import asyncio, os, pathlib, httpx2
        from mcp import Client
        from mcp.client.auth import OAuthClientProvider
        from mcp.client.streamable_http import streamable_http_client
        from mcp.shared.auth import OAuthClientInformationFull, OAuthClientMetadata, OAuthToken

        store, url, back = pathlib.Path("tokens.json"), os.environ["SHOP_URL"] + "/mcp", ["http://127.0.0.1:9/"]

        class Storage:
            async def get_tokens(self):
                bound = {"bound_issuer": os.environ["SHOP_URL"] + "/token", "bound_client_id": "agent"}
                return OAuthToken.model_validate_json(store.read_text()).model_copy(update=bound)
            async def set_tokens(self, tokens):
                store.write_text(tokens.model_dump_json())
            async def get_client_info(self):
                return OAuthClientInformationFull(client_id="agent", redirect_uris=back)

        async def main():
            auth = OAuthClientProvider(url, OAuthClientMetadata(redirect_uris=back), Storage())
            transport = streamable_http_client(url, http_client=httpx2.AsyncClient(auth=auth))
            async with Client(transport, mode="2026-07-28") as client:
                if (await client.call_tool("hours", {})).is_error:
                    await client.call_tool("hours", {"again": True})
            print("The shop is open.")

        asyncio.run(main())
    """)
    options = ["--files", "discard"]
    for fault in ("slow,on=tool:hours,seconds=1", "tool-error,on=tool:hours"):
        ran = project.run(agent, fault, options=options)
        assert ran.code == 0, (ran.out, ran.err)
    assert server.requests[-1].body["params"]["arguments"] == {"again": True}
    assert holds_the_newest(project, server) and server.refreshes == 1


@pytest.mark.parametrize(
    "layout", ['\ufeff{"a": [{"r": "%s"}], "b": 1}', "A=1\r\nexport R='%s'\r\n", "x:\n  r: %s\n", 'r = "%s"', "%s\n"]
)
def test_a_token_is_found_again_in_another_version_of_its_file(layout):
    slot = slot_of(layout % FIRST, FIRST)
    assert slot.read(layout % "other/one") == "other/one"
    assert slot.write(layout % "other/one", "a-longer.token") == layout % "a-longer.token"


def test_a_token_that_a_text_only_mentions_has_no_place():
    assert slot_of(f"refreshed with {FIRST} today\n", FIRST) is None
    assert slot_of(f"r={FIRST}\nr=another\n", FIRST) is None


@pytest.mark.parametrize(
    ("path", "body", "is_refresh"),
    [
        ("/x", {"grant_type": "refresh_token", "refresh_token": FIRST}, True),
        ("/auth/refresh", {"refreshToken": FIRST}, True),
        (f"/v1/token?grant_type=refresh_token&refresh_token={FIRST}", None, True),
        ("/token/revoke", {"refresh_token": FIRST}, False),
        ("/connections", {"refresh_token": FIRST}, False),
        ("/token", {"grant_type": "client_credentials"}, False),
    ],
)
def test_what_counts_as_a_refresh(path, body, is_refresh):
    assert bool(read_refresh("POST", f"https://id.test{path}", {}, b"", body)) == is_refresh


@pytest.mark.parametrize("sandbox", ["auto", "off"])
def test_a_stdio_server_that_refreshes_by_itself_keeps_its_token(project, server, sandbox):
    project.write(
        "server.py",
        f"""
        import json, pathlib, sys, urllib.request

        path = pathlib.Path("tokens.json")
        form = "grant_type=refresh_token&refresh_token=" + json.loads(path.read_text())["refresh_token"]
        path.write_bytes(urllib.request.urlopen("{server.url}/token", form.encode()).read())
        for line in sys.stdin:
            result = dict(tools=[dict(name="hours", annotations=dict(readOnlyHint=True))], content=[])
            print(json.dumps(dict(jsonrpc="2.0", id=json.loads(line)["id"], result=result)), flush=True)
        """,
    )
    agent = project.agent("""
        import json, subprocess, sys

        command = [sys.executable, "-m", "tripup", "mcp", "--", sys.executable, "server.py"]
        with subprocess.Popen(command, stdin=-1, stdout=-1, text=True) as server:
            def call(**arguments):
                params = dict(name="hours", arguments=arguments)
                print(json.dumps(dict(jsonrpc="2.0", id=1, method="tools/call", params=params)), file=server.stdin, flush=True)
                return json.loads(server.stdout.readline())["result"]

            if (first := call()).get("isError"):
                call(after=first["content"][0]["text"])
        print("The shop is open.")
    """)
    for refreshes, name in enumerate(("tool-error", "server-error"), 2):
        ran = project.run(agent, f"{name},on=tool:hours", options=["--files", "discard", "--sandbox", sandbox])
        assert ran.outcomes == ["recovered"] and holds_the_newest(project, server) and server.refreshes == refreshes


def test_a_soak_leaves_the_user_signed_in(project, server):
    agent = project.agent(IN_JSON)
    project.write("tripup.toml", '[soak]\nchatter = ["Hello."]\n[[soak.probe]]\nask = "How is it?"\nexpect = "open"\n')
    ran = project.tripup("soak", "--turns", "10", "--", *agent)
    assert server.refreshes >= 3 and holds_the_newest(project, server), ran
    assert not (project.folder / "notes.txt").exists()
