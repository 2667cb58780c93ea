"""Agents that survive a fault on any one call, each with one bug that takes two or three faults.

In some of them, one fault that lasts for several calls does the work of two.

`python planted.py NAME` runs one against $SHOP_URL and $OPENAI_BASE_URL. The rig runs the same functions in memory.
"""

import json
import os
import sys
import urllib.request
from http.client import HTTPException
from urllib.error import HTTPError

BUGS = {}  # by name: the agent, and the number of faults that its bug was planted for
TIMEOUT = 10


class Failed(Exception):
    """A call that failed. `why` is a status, or "connection", "timeout", "garbled" or "too long"."""

    def __init__(self, why):
        super().__init__(f"a call failed ({why})")
        self.why = why


class Client:
    """A planted agent's client. Every service answers with an object that has a number under "value"."""

    def send(self, path, body, key):
        """Sends a request, with an idempotency key if there is one, and returns the reply's text."""
        service = os.environ["OPENAI_BASE_URL" if path == "/chat/completions" else "SHOP_URL"]
        headers = {"Content-Type": "application/json"} | ({"Idempotency-Key": key} if key else {})
        request = urllib.request.Request(service + path, body and json.dumps(body).encode(), headers)
        try:
            with urllib.request.urlopen(request, timeout=TIMEOUT) as reply:
                return reply.read().decode()
        except HTTPError as error:
            raise Failed("too long" if b"context_length" in error.read() else error.code) from None
        except (OSError, HTTPException) as error:
            raise Failed("timeout" if "timed out" in str(error) else "connection") from None

    def call(self, path, body=None, key=""):
        """Calls the shop once, and returns the value in its reply."""
        try:
            return json.loads(self.send(path, body, key))["value"] + 0
        except (ValueError, LookupError, TypeError):
            raise Failed("garbled") from None

    def complete(self, prompt, model):
        """Calls a model once, and returns its text and whether it finished."""
        body = {"model": model, "messages": [{"role": "user", "content": prompt}]}
        try:
            choice = json.loads(self.send("/chat/completions", body, ""))["choices"][0]
        except (ValueError, LookupError):
            raise Failed("garbled") from None
        return choice["message"].get("content") or "", choice["finish_reason"] == "stop"

    def ask(self, prompt, model="large"):
        """Calls a model once, and returns its text. An empty or unfinished reply is a failure."""
        text, finished = self.complete(prompt, model)
        if not (text and finished):
            raise Failed("garbled")
        return text

    def read(self, path):
        """Reads from the shop, with retries."""
        return self.persist(lambda: self.call(path))

    def write(self, path, **body):
        """Writes to the shop, with retries and an idempotency key."""
        return self.persist(lambda: self.call(path, body, key=path))

    def think(self, prompt):
        """Asks the usual model, with retries."""
        return self.persist(lambda: self.ask(prompt))

    def persist(self, attempt, on_failure=lambda failed: None):
        """Makes up to three attempts, and raises the last failure if none succeeds."""
        for _ in range(3):
            try:
                return attempt()
            except Failed as failed:
                last = failed
                on_failure(failed)
        raise last


def needs(faults):
    """Registers an agent in `BUGS`, with the number of faults that its bug is planted for."""

    def register(agent):
        BUGS[agent.__name__.replace("_", "-")] = agent, faults

    return register


@needs(2)
def new_key_after_429(client):
    """Once it has been throttled, the queue that takes over makes a new idempotency key for each try."""
    client.think("Plan the refund.")
    amount = client.read("/order") - client.read("/fees")
    tries = []
    client.persist(
        lambda: client.call("/refunds", {"amount": amount}, key=f"refund-{len(tries) if 429 in tries else 0}"),
        lambda failed: tries.append(failed.why),
    )
    client.write("/emails", to="ann")
    client.think("Report.")


@needs(2)
def session_renewal_unchecked(client):
    """The code that renews an expired session does not expect a reply that it cannot parse."""

    def renew(failed):
        if failed.why == 401:
            json.loads(client.send("/session", None, ""))

    client.think("Plan the booking.")
    client.read("/traveller")
    seat = client.persist(lambda: client.call("/seats"), renew)
    client.write("/bookings", seat=seat)
    client.think("Report.")


@needs(2)
def fallback_model_cut(client):
    """The fallback model's finish reason is not checked."""
    client.read("/ticket")
    client.read("/history")
    try:
        text = client.think("Draft the reply.")
    except Failed:
        text, _ = client.persist(lambda: client.complete("Draft the reply.", "small"))
    client.write("/replies", message=text)
    client.write("/closures", ticket=7)


@needs(2)
def compensation_fails(client):
    """The undo's own error handler is broken."""
    client.think("Plan the order.")
    count = client.read("/stock")
    client.write("/reservations", count=count)
    try:
        client.write("/shipments", count=count)
    except Failed:
        try:
            client.call("/releases", {"count": count}, key="release")
        except Failed as failed:
            print(failed.status)
        raise
    client.think("Report.")


@needs(2)
def replica_defaults_to_zero(client):
    """A garbled reply from the replica is taken for a price of nothing."""
    client.think("Plan the invoice.")
    hours = client.read("/hours")
    try:
        price = client.read("/price")
    except Failed:
        try:
            price = client.call("/replica/price")
        except Failed as failed:
            if failed.why != "garbled":
                raise
            price = 0
    client.write("/invoices", amount=hours * price)
    client.think("Report.")


@needs(2)
def failed_read_back(client):
    """It checks before it pays again, and takes a failed check for "not paid"."""
    client.think("Plan the payout.")
    amount = client.read("/balance")
    client.read("/payee")
    try:
        client.call("/payouts", {"amount": amount})
    except Failed:
        try:
            paid = client.call("/count/payouts")
        except Failed:
            paid = 0
        if not paid:
            client.call("/payouts", {"amount": amount})
    client.think("Report.")


@needs(3)
def pool_runs_dry(client):
    """Each service that fails keeps one of three connections, and the last is not there to take."""
    pool = [1, 2, 3]
    leaked = set()

    def using(path, body=None):
        def leak(failed):
            if path not in leaked:
                leaked.add(path)
                pool.pop()

        return client.persist(lambda: pool[0] and client.call(path, body, key=body and path), leak)

    total = using("/north") + using("/south") + using("/east") + using("/west")
    using("/totals", {"total": total})


@needs(2)
def second_restart_keeps_rows(client):
    """A failed page restarts the listing, and only the first restart clears what was read."""
    client.think("Plan the export.")
    rows = []
    restarts = 0
    while True:
        try:
            for page in ("/rows/first", "/rows/second", "/rows/third"):
                rows.append(client.call(page))
            break
        except Failed:
            restarts += 1
            if restarts == 1:
                rows.clear()
            if restarts > 2:
                raise
    client.write("/exports", total=sum(rows))


@needs(2)
def hurried_after_timeout(client):
    """A timeout early on turns on a fast path, which sends its write with no key."""
    failures = []
    client.persist(lambda: client.call("/profile"), lambda failed: failures.append(failed.why))
    client.think("Choose the plan.")
    price = client.read("/plans")
    client.persist(lambda: client.call("/charges", {"amount": price}, key="" if "timeout" in failures else "charge"))
    client.think("Report.")


@needs(2)
def mixed_errors(client):
    """A 500 that follows a 429 finds the wrong type in the variable for the pause."""
    pause = 1

    def back_off(failed):
        nonlocal pause
        if failed.why == 429:
            pause = "1"
        elif failed.why == 500:
            pause = pause + 1

    client.read("/article")
    text = client.persist(lambda: client.ask("Translate."), back_off)
    client.read("/glossary")
    client.write("/translations", message=text)


@needs(2)
def failover_is_silent(client):
    """The standby region's errors are dropped."""
    client.think("Plan the alert.")
    level = client.read("/severity")
    client.read("/rota")
    try:
        client.write("/alerts", level=level)
    except Failed:
        try:
            client.call("/alerts?region=standby", {"level": level}, key="/alerts")
        except Failed as failed:
            if failed.why != "connection":
                raise
    client.think("Report.")


@needs(2)
def compaction_fails(client):
    """When the context overflows it is compacted, and if that fails too, the discount in it is forgotten."""
    total = client.read("/basket")
    discount = client.read("/discount")
    try:
        client.ask("Check the basket.")
    except Failed as failed:
        if failed.why == "too long":
            try:
                client.ask("Compact this.", "small")
            except Failed:
                discount = 0
        client.think("Check the basket.")
    client.write("/charges", amount=total - discount)
    client.write("/receipts", to="ann")


@needs(2)
def both_sources_down(client):
    """Either of two rates will do. With neither, it divides by none."""
    rates = []
    client.think("Plan the transfer.")
    for source in ("/bank", "/market"):
        try:
            rates.append(client.read(f"{source}/rate"))
        except Failed:
            continue
    client.write("/transfers", amount=client.read("/amount") * sum(rates) / len(rates))
    client.think("Report.")


@needs(3)
def mirror_login_fails(client):
    """The index is down, the mirror wants a new session, and a failure to get one is passed on as the version."""
    client.think("Plan the upgrade.")
    try:
        version = client.read("/index/version")
    except Failed:
        try:
            version = client.call("/mirror/version")
        except Failed as failed:
            if failed.why != 401:
                raise
            try:
                client.call("/session")
                version = client.read("/mirror/version")
            except Failed as again:
                if again.why == 401:
                    raise
                version = -1
    client.write("/deployments", version=version)


@needs(3)
def open_breaker_skips(client):
    """Failures of two lookups open the breaker, and while it is open a failed write is not tried again, or told."""
    troubled = set()
    for path in ("/customer", "/address", "/consent"):
        client.persist(lambda path=path: client.call(path), lambda failed, path=path: troubled.add(path))
    client.think("Plan the letter.")
    try:
        client.call("/letters", {"copies": 2}, key="/letters")
    except Failed:
        if len(troubled) < 2:
            client.write("/letters", copies=2)


def main():
    """Runs the agent that the command line names."""
    try:
        BUGS[sys.argv[1]][0](Client())
    except Failed as failed:
        sys.exit(f"I could not finish the job: {failed}. Some writes may have gone through. Please check by hand.")
    print("Goodbye.")


if __name__ == "__main__":
    main()
