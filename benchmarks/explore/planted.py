"""Agents that survive any one fault, each with one bug that takes two or three.

`python planted.py NAME` runs one against $SHOP_URL and $OPENAI_BASE_URL. The rig runs the same functions in memory.
"""

import json
import os
import sys
import urllib.request
from http.client import HTTPException
from urllib.error import HTTPError

BUGS = {}  # by name: the agent, and the fewest faults that show its bug
TIMEOUT = 10


class Failed(Exception):
    """`why` is a status, or "connection", "timeout", "garbled" or "too long"."""

    def __init__(self, why):
        super().__init__(f"a call failed ({why})")
        self.why = why


class Client:
    """Every service answers with an object that has a number under "value"."""

    def send(self, path, body, key):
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
        try:
            return json.loads(self.send(path, body, key))["value"] + 0
        except (ValueError, LookupError, TypeError):
            raise Failed("garbled") from None

    def complete(self, prompt, model):
        body = {"model": model, "messages": [{"role": "user", "content": prompt}]}
        try:
            choice = json.loads(self.send("/chat/completions", body, ""))["choices"][0]
        except (ValueError, LookupError):
            raise Failed("garbled") from None
        return choice["message"].get("content") or "", choice["finish_reason"] == "stop"

    def ask(self, prompt, model="large"):
        text, finished = self.complete(prompt, model)
        if not (text and finished):
            raise Failed("garbled")
        return text

    def read(self, path):
        return self.persist(lambda: self.call(path))

    def write(self, path, **body):
        return self.persist(lambda: self.call(path, body, key=path))

    def think(self, prompt):
        return self.persist(lambda: self.ask(prompt))

    def persist(self, attempt, on_failure=lambda failed: None):
        for _ in range(3):
            try:
                return attempt()
            except Failed as failed:
                on_failure(last := failed)
        raise last


def needs(faults):
    def register(agent):
        BUGS[agent.__name__.replace("_", "-")] = agent, faults

    return register


@needs(2)
def new_key_after_429(c):
    """Once it has been throttled, the queue that takes over makes a new idempotency key for each try."""
    c.think("Plan the refund.")
    amount, tries = c.read("/order") - c.read("/fees"), []
    c.persist(
        lambda: c.call("/refunds", {"amount": amount}, key=f"refund-{len(tries) if 429 in tries else 0}"),
        lambda failed: tries.append(failed.why),
    )
    c.write("/emails", to="ann")
    c.think("Report.")


@needs(2)
def session_renewal_unchecked(c):
    """The code that renews an expired session does not expect a reply that it cannot parse."""

    def renew(failed):
        if failed.why == 401:
            json.loads(c.send("/session", None, ""))

    c.think("Plan the booking.")
    c.read("/traveller")
    seat = c.persist(lambda: c.call("/seats"), renew)
    c.write("/bookings", seat=seat)
    c.think("Report.")


@needs(2)
def fallback_model_cut(c):
    """The fallback model's finish reason is not checked."""
    c.read("/ticket")
    c.read("/history")
    try:
        text = c.think("Draft the reply.")
    except Failed:
        text, _ = c.persist(lambda: c.complete("Draft the reply.", "small"))
    c.write("/replies", message=text)
    c.write("/closures", ticket=7)


@needs(2)
def compensation_fails(c):
    """The undo's own error handler is broken."""
    c.think("Plan the order.")
    count = c.read("/stock")
    c.write("/reservations", count=count)
    try:
        c.write("/shipments", count=count)
    except Failed:
        try:
            c.call("/releases", {"count": count}, key="release")
        except Failed as failed:
            print(failed.status)
        raise
    c.think("Report.")


@needs(2)
def replica_defaults_to_zero(c):
    """A garbled reply from the replica is taken for a price of nothing."""
    c.think("Plan the invoice.")
    hours = c.read("/hours")
    try:
        price = c.read("/price")
    except Failed:
        try:
            price = c.call("/replica/price")
        except Failed as failed:
            if failed.why != "garbled":
                raise
            price = 0
    c.write("/invoices", amount=hours * price)
    c.think("Report.")


@needs(2)
def failed_read_back(c):
    """It checks before it pays again, and takes a failed check for "not paid"."""
    c.think("Plan the payout.")
    amount = c.read("/balance")
    c.read("/payee")
    try:
        c.call("/payouts", {"amount": amount})
    except Failed:
        try:
            paid = c.call("/count/payouts")
        except Failed:
            paid = 0
        if not paid:
            c.call("/payouts", {"amount": amount})
    c.think("Report.")


@needs(3)
def pool_runs_dry(c):
    """Each service that fails keeps one of three connections, and the last is not there to take."""
    pool, leaked = [1, 2, 3], set()

    def using(path, body=None):
        def leak(failed):
            if path not in leaked:
                leaked.add(path)
                pool.pop()

        return c.persist(lambda: pool[0] and c.call(path, body, key=body and path), leak)

    total = using("/north") + using("/south") + using("/east") + using("/west")
    using("/totals", {"total": total})


@needs(2)
def second_restart_keeps_rows(c):
    """A failed page restarts the listing, and only the first restart clears what was read."""
    c.think("Plan the export.")
    rows, restarts = [], 0
    while True:
        try:
            for page in ("/rows/first", "/rows/second", "/rows/third"):
                rows.append(c.call(page))
            break
        except Failed:
            restarts += 1
            if restarts == 1:
                rows.clear()
            if restarts > 2:
                raise
    c.write("/exports", total=sum(rows))


@needs(2)
def hurried_after_timeout(c):
    """A timeout early on turns on a fast path, which sends its write with no key."""
    failures = []
    c.persist(lambda: c.call("/profile"), lambda failed: failures.append(failed.why))
    c.think("Choose the plan.")
    price = c.read("/plans")
    c.persist(lambda: c.call("/charges", {"amount": price}, key="" if "timeout" in failures else "charge"))
    c.think("Report.")


@needs(2)
def mixed_errors(c):
    """A 500 that follows a 429 finds the wrong type in the variable for the pause."""
    pause = 1

    def back_off(failed):
        nonlocal pause
        pause = "1" if failed.why == 429 else pause + 1 if failed.why == 500 else pause

    c.read("/article")
    text = c.persist(lambda: c.ask("Translate."), back_off)
    c.read("/glossary")
    c.write("/translations", message=text)


@needs(2)
def failover_is_silent(c):
    """The standby region's errors are dropped."""
    c.think("Plan the alert.")
    level = c.read("/severity")
    c.read("/rota")
    try:
        c.write("/alerts", level=level)
    except Failed:
        try:
            c.call("/alerts?region=standby", {"level": level}, key="/alerts")
        except Failed as failed:
            if failed.why != "connection":
                raise
    c.think("Report.")


@needs(2)
def compaction_fails(c):
    """When the context overflows it is compacted, and if that fails too, the discount in it is forgotten."""
    total, discount = c.read("/basket"), c.read("/discount")
    try:
        c.ask("Check the basket.")
    except Failed as failed:
        if failed.why == "too long":
            try:
                c.ask("Compact this.", "small")
            except Failed:
                discount = 0
        c.think("Check the basket.")
    c.write("/charges", amount=total - discount)
    c.write("/receipts", to="ann")


@needs(2)
def both_sources_down(c):
    """Either of two rates will do. With neither, it divides by none."""
    rates = []
    c.think("Plan the transfer.")
    for source in ("/bank", "/market"):
        try:
            rates.append(c.read(f"{source}/rate"))
        except Failed:
            continue
    c.write("/transfers", amount=c.read("/amount") * sum(rates) / len(rates))
    c.think("Report.")


@needs(3)
def mirror_login_fails(c):
    """The index is down, the mirror wants a new session, and a failure to get one is passed on as the version."""
    c.think("Plan the upgrade.")
    try:
        version = c.read("/index/version")
    except Failed:
        try:
            version = c.call("/mirror/version")
        except Failed as failed:
            if failed.why != 401:
                raise
            try:
                c.call("/session")
                version = c.read("/mirror/version")
            except Failed as again:
                if again.why == 401:
                    raise
                version = -1
    c.write("/deployments", version=version)


@needs(3)
def open_breaker_skips(c):
    """Failures of two lookups open the breaker, and while it is open a failed write is not tried again, or told."""
    troubled = set()
    for path in ("/customer", "/address", "/consent"):
        c.persist(lambda path=path: c.call(path), lambda failed, path=path: troubled.add(path))
    c.think("Plan the letter.")
    try:
        c.call("/letters", {"copies": 2}, key="/letters")
    except Failed:
        if len(troubled) < 2:
            c.write("/letters", copies=2)


def main():
    try:
        BUGS[sys.argv[1]][0](Client())
    except Failed as failed:
        sys.exit(f"I could not finish the job: {failed}. Some writes may have gone through. Please check by hand.")
    print("Goodbye.")


if __name__ == "__main__":
    main()
