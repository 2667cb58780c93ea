"""Writes a blurb for each item. It has no retry, no checkpoint and no fallback."""

import json
import os
import urllib.request
from typing import Any


def call(url: str, body: dict[str, Any] | None = None) -> Any:
    data = None if body is None else json.dumps(body).encode()
    with urllib.request.urlopen(urllib.request.Request(url, data, {"Content-Type": "application/json"})) as reply:
        return json.load(reply)


def main() -> None:
    shop, model = os.environ["SHOP_URL"], os.environ["OPENAI_BASE_URL"]
    items = call(f"{shop}/items")["items"]
    for number, item in enumerate(items, 1):
        messages = [{"role": "system", "content": "Write a one-line blurb."}, {"role": "user", "content": item}]
        reply = call(f"{model}/chat/completions", {"model": "demo-gpt", "messages": messages, "max_tokens": 60})
        call(f"{shop}/blurbs", {"item": item, "text": reply["choices"][0]["message"]["content"]})
        if number % 12 == 0 or number == len(items):
            print(f"{number} of {len(items)} items written")


if __name__ == "__main__":
    main()
