"""Summarises a memo with a model."""

import json
import os
import sys
import urllib.request

messages = [{"role": "system", "content": "Summarise this memo."}, {"role": "user", "content": sys.argv[1]}]
body = json.dumps({"model": "demo-1", "messages": messages}).encode()
url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
with urllib.request.urlopen(urllib.request.Request(url, body, {"Content-Type": "application/json"})) as reply:
    print(json.load(reply)["choices"][0]["message"]["content"])
