"""Real sweeps, each with many made-up secrets: the service gets them, nothing keeps them, and replay still works."""

import base64
import hashlib
import json
import re
import sqlite3
import subprocess
import sys
import textwrap
import zlib
from contextlib import closing, suppress

import pytest
from support.project import Project

from tripup.core.neutral import RawResponse
from tripup.demo.backend import Backend, say

FAULT = "server-error,on=http:POST /refunds"
PLACES = """
    pg smtp slash dollar dsn dotenv query form body xml header cookie basic flag flag_in_url unnamed_flag handed_out
    redirect set_cookie streamed printed written started_with late other_agent mcp_env mcp_header mcp_argument
"""
S = {name: f"{hashlib.sha256(name.encode()).hexdigest()[:14]}Kp2Lm4Vb" for name in PLACES.split()}
VARIABLES = {
    "PGPASSWORD": S["pg"],
    "SMTP_PASS": S["smtp"] + '"&/ é',
    "AWS_SECRET_ACCESS_KEY": "/" + S["slash"],
    "DB_PASSWORD": "$" + S["dollar"],
}
PAGES = ["Pa1x9KpL2mN4vB8cR1tY6w", "Pb2x9KpL2mN4vB8cR1tY6w"]
HELPERS = """
import base64, json, os, sys, urllib.parse, urllib.request

def send(path, body=None, headers={}, base="SHOP_URL"):
    if isinstance(body, dict):
        body, headers = json.dumps(body), {"Content-Type": "application/json", **headers}
    request = urllib.request.Request(os.environ[base] + path, body and body.encode(), headers)
    return urllib.request.urlopen(request).read().decode()

def ask(prompt):
    body = {"model": "m", "stream": True, "messages": [{"role": "user", "content": prompt}]}
    lines = send("/chat/completions", body, base="OPENAI_BASE_URL").splitlines()
    events = [json.loads(line[6:]) for line in lines if line.startswith("data: {")]
    return "".join(choice["delta"].get("content") or "" for event in events for choice in event["choices"])
"""
LEAVE_UNFINISHED = """
import msgspec, pathlib
from tripup.store.catalog.store import Catalog
with Catalog.open(pathlib.Path.cwd(), create=False) as catalog:
    catalog.put_run(msgspec.structs.replace(catalog.last_run(), finished=False))
"""
AGENT = """
S = json.load(open("given.json"))
values = [os.environ[name] for name in ("PGPASSWORD", "SMTP_PASS", "AWS_SECRET_ACCESS_KEY", "DB_PASSWORD")]
send("/early?k=" + S["late"])
send("/me?private_token=" + S["query"], headers={"X-Functions-Key": S["header"], "Cookie": "sid=" + S["cookie"]})
send("/me?k=" + S["dotenv"], headers={"X-Api-Key": sys.argv[2], "X-Auth-Token": S["late"]})
send("/me", headers={"Authorization": "Basic " + base64.b64encode(f"me:{S['basic']}".encode()).decode()})
send("/echo?" + urllib.parse.urlencode({"v": values}, doseq=True))
send("/form", "user_password=" + S["form"], {"Content-Type": "application/x-www-form-urlencoded"})
send("/xml", f"<a><Password>{S['xml']}</Password></a>", {"Content-Type": "text/xml"})
encoded = [base64.b64encode(b"x" * shift + values[0].encode() + b"!").decode() for shift in range(3)]
others = [S[name] for name in ("dsn", "flag", "flag_in_url", "mcp_env", "mcp_header", "mcp_argument", "basic")]
send("/link", {"api_token": S["body"], "values": values, "files": encoded, "others": others, "max_tokens": 10000000})
token = json.loads(send("/grant"))["token"]
items, page = [], ""
while page is not None:
    listing = json.loads(send("/items?page_token=" + page))
    items, page = items + listing["items"], listing["next_page_token"]
said = ask(f"In {os.environ['TLS_KEY']}, repeat {values} {token}")
print("debug", values, said, "api_key=" + S["printed"], file=sys.stderr)
with open("state.yml", "a") as state:
    state.write(f"pg: {values[0]}\\nclient_secret: {S['written']}\\n")
try:
    send("/refunds", {"items": items, "idempotency_key": "Id1x9KpL2mN4vB8cR1tY6w"})
except OSError:
    print("Hm, that is odd.")
else:
    print("Refunded", *items, "with", values[0])
"""


def service(request):
    if request.path == "/items":
        number = ["", *PAGES].index(request.query.get("page_token", ""))
        return {"items": [f"item{number}"], "next_page_token": [*PAGES, None][number]}
    if request.path == "/grant":
        headers = (("location", f"/done?access_token={S['redirect']}"), ("set-cookie", f"s={S['set_cookie']}"))
        return RawResponse(200, headers, (json.dumps({"token": S["handed_out"], "saw": S["set_cookie"]}).encode(),))
    return {"ok": True, "got": [request.query, request.body, request.headers.get("x-functions-key")]}


def model(request):
    return say(f"{request.messages[-1].text[:400]} {S['streamed']}")


def contents(path):
    """A file's bytes, and each value of a database, decompressed."""
    found = [path.read_bytes()]
    if found[0].startswith(b"SQLite format"):
        with closing(sqlite3.connect(path)) as database:
            for (table,) in database.execute("select name from sqlite_master where type = 'table'").fetchall():
                for value in (value for row in database.execute(f'select * from "{table}"') for value in row):
                    with suppress(TypeError, zlib.error):
                        found.append(zlib.decompress(value))
    return found


def kept_by(project, *more):
    """All that tripup stored, other than its copies of the user's own files, with base 64 and streams spelt out."""
    folders = [project.folder / name for name in ("tripup-recordings", ".tripup", "reports")]
    paths = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    texts = [text for path in paths if ".tripup/files" not in str(path) for text in contents(path)]
    whole = b"\n".join(texts).decode(errors="replace") + "\n".join(more)
    runs = re.findall(r"[A-Za-z0-9+/]{24,200}", whole)
    decoded = [base64.b64decode(run[: len(run) // 4 * 4]).decode(errors="replace") for run in runs]
    streamed = "".join(re.findall(r'content\\":\\"(.*?)\\"', whole))
    return "\n".join([whole, streamed, *decoded])


def command_with(key):
    database = f"--db=postgresql://me:{S['flag_in_url']}@127.0.0.1/shop"
    return [sys.executable, "agent.py", "--shop", S["unnamed_flag"], "--api-key", key, database]


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("secrets") / "project")
    project.write("agent.py", HELPERS + AGENT)
    project.write("given.json", json.dumps(S))
    project.write(".env", f"SHOP_PASSPHRASE={S['dotenv']}\nMODEL_SECRET={S['streamed']}\n")
    project.write("state.yml", f"password: {S['started_with']}\n")
    project.write("tripup.toml", f'[[agent]]\ncommand = "other"\nenv = {{DB_PASS = "{S["other_agent"]}"}}\n')
    servers = {
        "a": {"command": "a", "args": ["--token", S["mcp_argument"]], "env": {"A_PWD": S["mcp_env"]}},
        "b": {"url": "http://127.0.0.1:9/mcp", "headers": {"Authorization": f"Bearer {S['mcp_header']}"}},
    }
    project.write("mcp.json", json.dumps({"mcpServers": servers}))
    (project.folder / "reports").mkdir()
    reports = ["--html", "reports/r.html", "--junit", "reports/r.xml", "--markdown", "reports/r.md"]
    project.env |= {"TLS_KEY": "/etc/ssl/shop.key", "DSN": f"host=db password={S['dsn']}"}
    with Backend(model, service) as backend:
        options = [*reports, "--verbose", "--mcp-config", "mcp.json"]
        ran = project.use(backend).run(command_with(S["flag"]), FAULT, options=options, env=VARIABLES)
        assert ran.report, ran
        yield project, backend, ran, kept_by(project, ran.out, ran.err, json.dumps(ran.report))


@pytest.mark.parametrize("name", S)
def test_no_secret_is_kept(swept, name):
    _, _, _, kept = swept
    assert kept.find(S[name]) == -1, kept[kept.find(S[name]) - 200 :][:300]


def test_the_service_the_model_and_the_users_files_get_the_true_values(swept):
    project, backend, _, _ = swept
    received = repr(backend.requests)
    never_sent = {"redirect", "set_cookie", "streamed", "printed", "written", "started_with", "other_agent"}
    assert {name for name, value in S.items() if value not in received} == never_sent
    assert S["written"] in (project.folder / "state.yml").read_text()


def test_the_judge_is_shown_no_secret(swept):
    _, backend, _, _ = swept
    asked = [request for request in backend.model_calls if len(request.messages) > 1]
    assert asked and [name for name, value in S.items() if value in repr(asked)] == []


def test_near_misses_are_kept_as_they_are(swept):
    _, _, ran, kept = swept
    assert ran.report["baseline"]["answer"] == "Refunded item0 item1 item2 with [secret]"
    assert all(text in kept for text in (*PAGES, "Id1x9KpL2mN4vB8cR1tY6w", "10000000", "/etc/ssl/shop.key"))


def test_the_recording_replays_without_the_variables(swept):
    project, backend, first, _ = swept
    calls = len(backend.requests)
    options = ["--model", "replay", "--mcp-config", "mcp.json", "--verbose"]
    again = project.run(command_with(S["flag"]), FAULT, options=options)
    assert again.outcomes == first.outcomes and again.trials[0]["id"] == first.trials[0]["id"], again
    assert len(backend.requests) == calls
    kept = kept_by(project, again.out, again.err)
    assert [name for name, value in S.items() if value in kept] == []


def test_replay_names_the_secrets_that_it_needs_and_takes_new_ones(swept):
    project, backend, first, _ = swept
    refused = project.tripup("replay", first.trials[0]["id"], env=VARIABLES)
    assert refused.code == 2 and "TRIPUP_SECRET_API_KEY  for --api-key [secret]" in refused.err, refused
    names = re.findall(r"TRIPUP_SECRET_\w+", refused.err)
    given = dict(zip(names, ["a-new-key-4f9a8b7c6d", S["flag"], S["flag_in_url"]], strict=True))
    writes = sum(request.path == "/refunds" for request in backend.requests)
    ran = project.tripup("replay", first.trials[0]["id"], env=VARIABLES | given)
    assert "The same as before" in ran.out, ran
    assert sum(request.path == "/refunds" for request in backend.requests) == writes == 1


def test_a_failed_baseline_does_not_print_its_command_s_secrets(project, shop):
    ran = project.run([*project.agent("import sys; sys.exit(str(sys.argv))"), "--password", S["flag"]])
    assert ran.code == 2 and "--password [secret]" in ran.err and S["flag"] not in ran.err


def test_a_secret_in_the_config_is_restored_from_it(project):
    project.write("agent.py", HELPERS + "print(send('/me?k=' + sys.argv[2] + os.environ['DB_PASS']))")
    command = json.dumps([sys.executable, "agent.py", "--api-key", S["flag"]])
    project.write("tripup.toml", f"[[agent]]\ncommand = {command}\nenv = {{DB_PASS = '{S['pg']}\"x'}}\n")
    with Backend(model, service) as backend:
        first = project.use(backend).run([], "reset,at=1", options=["--judge", "off"])
        ran = project.tripup("replay", first.trials[0]["id"])
    assert "The same as before" in ran.out, ran
    kept = kept_by(project)
    assert S["flag"] not in kept and S["pg"] not in kept


def test_resume_asks_for_the_secret_and_then_finishes_without_a_second_write(project):
    source = """
    send("/refunds", {"amount": 5})
    print("Refunded 5.")
    """
    command = [*project.agent(HELPERS + textwrap.dedent(source)), "--api-key", S["flag"]]
    with Backend(model, service) as backend:
        project.use(backend).run(command, "reset,at=1", options=["--judge", "off"])
        subprocess.run([sys.executable, "-c", LEAVE_UNFINISHED], cwd=project.folder, check=True)
        refused = project.tripup("run", "--resume")
        resumed = project.tripup("run", "--resume", env={"TRIPUP_SECRET_API_KEY": "a-new-key-4f9a8b7c6d"})
    assert refused.code == 2 and "TRIPUP_SECRET_API_KEY" in refused.err, refused
    assert resumed.code in (0, 1) and len(backend.requests) == 1, resumed


def test_the_secrets_of_a_function_tool_are_not_kept(project):
    source = """
    import json, tripup
    S = json.load(open("given.json"))

    @tripup.tool(writes=False)
    def get_session(user, password):
        return {"refresh_token": S["handed_out"], "user": user}

    print("Signed in:", get_session("ann", password=S["body"]))
    """
    project.write("given.json", json.dumps(S))
    ran = project.run(project.agent(source), "tool-error,at=1", options=["--judge", "off"])
    kept = kept_by(project, ran.out, json.dumps(ran.report))
    assert ran.trials and "Signed in" in kept and S["body"] not in kept and S["handed_out"] not in kept


def test_a_secret_that_only_a_trial_shows_is_taken_out_of_the_recording(project):
    source = """
    spare = json.loads(send("/spare"))["value"]
    try:
        print(send("/me"))
    except OSError:
        print(send("/backup", headers={"X-Api-Key": spare}))
    """
    command = project.agent(HELPERS + textwrap.dedent(source))
    with Backend(model, lambda request: {"value": S["late"] if request.path == "/spare" else "fine"}) as backend:
        project.use(backend).run(command, "server-error,on=http:GET /me", options=["--judge", "off"])
    [recording] = project.folder.glob("tripup-recordings/*.jsonl")
    assert backend.requests[-1].headers["x-api-key"] == S["late"] and S["late"] not in recording.read_text()
