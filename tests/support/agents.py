"""Small agents for tests. The standard library alone, so that they start quickly."""

import textwrap

from tripup.demo.helpers import agent_command
from tripup.demo.shop import TASK

FRAGILE = [*agent_command("fragile"), TASK]
CAREFUL = [*agent_command("careful"), TASK]

_PRELUDE = """
import json, os, sys, time, urllib.request, urllib.error

def http(method, path, body=None, headers={}, base=None, timeout=None):
    data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    url = (base or os.environ["SHOP_URL"]) + path
    request = urllib.request.Request(url, data, {"Content-Type": "application/json", **headers}, method=method)
    with urllib.request.urlopen(request, timeout=timeout) as reply:
        return json.loads(reply.read())

def ask(prompt, **more):
    body = {"model": "m", "messages": [{"role": "user", "content": prompt}], **more}
    key = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    reply = http("POST", "/chat/completions", body, key, os.environ["OPENAI_BASE_URL"])
    return reply["choices"][0]["message"]["content"]
"""


def script(source):
    """An agent's source, after `http(method, path, body)` and `ask(prompt)`."""
    return _PRELUDE + textwrap.dedent(source)
