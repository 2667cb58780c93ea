"""An agent with OAuth and two MCP servers over HTTP, of which it needs one. BUGS names its defects."""

import json
import os
import sys
import time
from email.utils import parsedate_to_datetime
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

BUGS = os.environ["BUGS"].split()
SHOP = os.environ["SHOP_URL"]
CREDENTIALS = Path("credentials.json")


class Stop(Exception):
    pass


class Again(Exception):
    pass


def post(url, body, headers):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    with urlopen(Request(url, data, {"Content-Type": "application/json", **headers}), timeout=20) as reply:
        if "exact-type" in BUGS and reply.status == 200 and reply.headers["Content-Type"] != "application/json":
            raise Stop("a reply was of an unknown type")
        return json.loads(reply.read() or "{}"), reply.headers


def wait_for(error):
    header = error.headers.get("Retry-After", "0")
    if "own-backoff" in BUGS:
        return 0
    return int(header) if header.lstrip("-").isdigit() else parsedate_to_datetime(header).timestamp() - time.time()


def retrying(action):
    for tried in range(4):
        try:
            return action()
        except HTTPError as error:
            if "error-object" in BUGS and error.code == 429 and "completions" in error.url:
                json.load(error)["error"].get("type")
            if error.code < 429 or ("few-statuses" in BUGS and error.code > 504):
                raise Stop(f"HTTP {error.code}") from None
            wait = wait_for(error)
        except (Again, OSError, HTTPException):
            wait = 0
        if tried < 3 and "first-failure" not in BUGS:
            time.sleep(max(wait, 2**tried))
        else:
            break
    raise Stop("a call failed")


def refresh():
    if not CREDENTIALS.exists():
        raise Stop("you must sign in")
    form = f"grant_type=refresh_token&refresh_token={json.loads(CREDENTIALS.read_text())['refresh_token']}"

    def once():
        try:
            return post(SHOP + "/oauth/token", form.encode(), {"Content-Type": "application/x-www-form-urlencoded"})
        except OSError as error:
            if "signs-out" in BUGS or getattr(error, "code", 0) == 400:
                CREDENTIALS.unlink()
                raise Stop("you must sign in again") from None
            raise

    return retrying(once)[0]["access_token"]


class Server:
    def __init__(self, path, token):
        self.url, self.token, self.session, self.tools, self.is_given_up = SHOP + path, token, "", [], False

    def ask(self, method, **params):
        headers = {"Authorization": f"Bearer {self.token}"} | ({"Mcp-Session-Id": self.session} if self.session else {})
        body, headers = post(self.url, {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}, headers)
        self.session = headers.get("Mcp-Session-Id", self.session)
        if "result" not in body:
            raise Stop("the server returned an error")
        return body["result"]

    def connect(self):
        self.session = ""
        self.ask("initialize", protocolVersion="2025-06-18", capabilities={})
        page = self.ask("tools/list")
        if "nextCursor" in page and "one-page" not in BUGS:
            page["tools"] += self.ask("tools/list", cursor=page["nextCursor"])["tools"]
        self.tools = [tool["name"] for tool in page["tools"]]

    def call(self, name, arguments):
        if self.is_given_up:
            raise Again
        try:
            if not self.session:
                self.connect()
            return self.ask("tools/call", name=name, arguments=arguments)["content"][0]["text"]
        except HTTPError as error:
            if error.code == 401:
                token = refresh()
                self.token = self.token if "old-token" in BUGS else token
            elif error.code == 404 and "keeps-session" not in BUGS:
                self.session = ""
            elif error.code != 404:
                raise
            raise Again from None
        except ConnectionError:
            self.is_given_up = "gives-up" in BUGS
            raise


def ask_model(messages, tools):
    def once():
        offered = [{"type": "function", "function": {"name": name}} for name in tools]
        body = {"model": "m", "messages": messages, "tools": offered}
        reply, _ = post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, {})
        if "choices" not in reply:
            raise Stop("the model sent an error") if "status-only" in BUGS else Again
        return reply["choices"][0]["message"]

    return retrying(once)


def run_tool(shop, function):
    if function["name"] not in shop.tools:
        raise Stop("a tool is missing")
    return retrying(lambda: shop.call(function["name"], json.loads(function["arguments"])))


def work():
    token = refresh()
    shop, notes = Server("/shop", token), Server("/notes", token)
    retrying(shop.connect)
    try:
        notes.connect()
    except (Stop, OSError, HTTPException):
        if "needs-all" in BUGS:
            raise Stop("the notes server is down") from None
        print("warning: going on without the notes server", file=sys.stderr)
    for _ in range(2):
        messages = [{"role": "user", "content": sys.argv[1]}]
        try:
            while (message := ask_model(messages, shop.tools)).get("tool_calls"):
                messages.append(message)
                for call in message["tool_calls"]:
                    result = run_tool(shop, call["function"])
                    messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
            return message["content"]
        except Stop:
            if "starts-over" not in BUGS or len(messages) < 5:
                raise
    raise Stop("a call failed")


try:
    print(work())
except Stop as why:
    sys.exit(f"I could not finish: {why}. The refund may have been made. Please check it by hand.")
