"""Writes a blurb for each item. It has no retry, no checkpoint and no fallback."""

import json
import os
import urllib.request
from typing import Any


def call(url: str, body: dict[str, Any] | None = None) -> Any:
    """Posts the body as JSON, or with no body sends a GET, and returns the parsed reply."""
    data = None if body is None else json.dumps(body).encode()
    with urllib.request.urlopen(urllib.request.Request(url, data, {"Content-Type": "application/json"})) as reply:
        return json.load(reply)


def main() -> None:
    """Asks the model for a blurb for each of the shop's items, and posts it to the shop."""
    shop = os.environ["SHOP_URL"]
    model = os.environ["OPENAI_BASE_URL"]
    items = call(f"{shop}/items")["items"]
    for number, item in enumerate(items, 1):
        messages = [{"role": "system", "content": "Write a one-line blurb."}, {"role": "user", "content": item}]
        reply = call(f"{model}/chat/completions", {"model": "demo-gpt", "messages": messages, "max_tokens": 60})
        call(f"{shop}/blurbs", {"item": item, "text": reply["choices"][0]["message"]["content"]})
        if number % 12 == 0 or number == len(items):
            print(f"{number} of {len(items)} items written")


if __name__ == "__main__":
    main()
