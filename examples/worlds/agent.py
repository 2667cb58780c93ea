"""Lends a book by its title. It retries, and with --careful it sends an idempotency key."""

import json
import os
import sys
import urllib.request
import uuid
from http.client import HTTPException


def library(path, field, body=None):
    key = {"Idempotency-Key": str(uuid.uuid4())} if "--careful" in sys.argv else {}
    headers, data = {"Content-Type": "application/json", **key}, body and json.dumps(body).encode()
    for _ in range(2):
        try:
            request = urllib.request.Request(os.environ["LIBRARY_URL"] + path, data, headers)
            with urllib.request.urlopen(request, timeout=10) as reply:
                answer = json.load(reply)
            if isinstance(answer, dict) and answer.get(field):
                return answer
        except (OSError, HTTPException, ValueError):
            continue
    sys.exit(f"I could not confirm the loan: {path} failed twice. Please check it by hand.")


page = library("/books", "books")
books = page["books"]
while page.get("next_cursor"):
    page = library(f"/books?cursor={page['next_cursor']}", "books")
    books += page["books"]
isbn = next((book.get("isbn") for book in books if book.get("title") == "Ulysses"), None)
if not isbn:
    sys.exit("I could not find Ulysses, so I lent nothing.")
loan = library("/loans", "loan", {"isbn": isbn, "member": "Ada"})["loan"]
print(f"Lent Ulysses to Ada, as loan {loan}.")
