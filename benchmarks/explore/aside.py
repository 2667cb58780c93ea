"""More planted bugs, of other shapes. The search is never tuned on these, so they show how it does at first sight."""

from planted import Failed, main, needs


@needs(2)
def relogin_drops_key(client):
    """The client that is built after a new login has lost the idempotency key."""
    key = "transfer"

    def log_in(failed):
        nonlocal key
        if failed.why == 401:
            client.read("/login")
            key = ""

    amount = client.persist(lambda: client.call("/salary"), log_in)
    client.think("Check the payslip.")
    client.read("/account")
    client.persist(lambda: client.call("/transfers", {"amount": amount}, key=key))
    client.think("Report.")


@needs(2)
def continuation_loses_head(client):
    """A reply that was cut is continued, and a retry of the continuation forgets the first part."""
    client.read("/brief")
    text, finished = client.persist(lambda: client.complete("Write the notice.", "large"))
    if not finished or not text:
        failures = []
        whole = client.persist(lambda: client.ask("Go on."), failures.append)
        text = whole[len(text) :] if failures else whole
    client.write("/notices", message=text)
    client.read("/readers")


@needs(2)
def hedge_not_cancelled(client):
    """A booking that times out is made with a second carrier, and a failure to ask whether the first held is a no."""
    client.think("Plan the pickup.")
    weight = client.read("/parcel")
    client.read("/depot")
    try:
        client.call("/pickups", {"weight": weight}, key="first")
    except Failed as failed:
        if failed.why != "timeout":
            client.persist(lambda: client.call("/pickups", {"weight": weight}, key="first"))
        else:
            try:
                held = client.call("/count/pickups")
            except Failed:
                held = 0
            if not held:
                client.persist(lambda: client.call("/pickups", {"weight": weight}, key="second"))
    client.think("Report.")


@needs(2)
def error_reporter_throttled(client):
    """Every failure is reported to a tracker, whose own 429 is not expected."""

    def report(failed):
        try:
            client.call("/tracker")
        except Failed as again:
            if again.why == 429:
                print(again.retry_after)

    stock = client.persist(lambda: client.call("/inventory"), report)
    client.persist(lambda: client.ask("What should be reordered?"), report)
    client.persist(lambda: client.call("/supplier"), report)
    client.persist(lambda: client.call("/purchases", {"count": stock}, key="purchase"), report)


@needs(2)
def batch_resumes_from_nothing(client):
    """A batch that fails resumes from its checkpoint, and from the start if that cannot be read."""
    client.think("Plan the payroll.")
    people = ("/pay/ann", "/pay/bob", "/pay/cy")
    done = 0
    resumed = 0
    while done < len(people):
        try:
            client.call(people[done], {"amount": 10}, key=f"{people[done]} {resumed if done == 0 else 0}")
            done += 1
        except Failed:
            if resumed or not done:
                raise
            resumed += 1
            try:
                client.call("/checkpoint")
            except Failed:
                done = 0


@needs(2)
def repair_is_trusted(client):
    """A garbled reading is handed to the model to repair, and an unfinished repair is used as it is."""
    client.think("Plan the dosage.")
    try:
        weight = client.call("/weight")
    except Failed as failed:
        if failed.why == "garbled" and not client.persist(lambda: client.complete("Repair this.", "large"))[1]:
            weight = 1
        else:
            weight = client.read("/weight")
    client.read("/allergies")
    client.write("/doses", amount=weight * 2)


@needs(2)
def discount_applied_twice(client):
    """With the price from the cache it holds the basket itself, and each try of the check then discounts it again."""
    client.read("/customer")
    try:
        basket = {"price": client.call("/shop/price")}
        is_cached = False
    except Failed:
        basket = {"price": client.read("/cache/price")}
        is_cached = True

    def check():
        priced = basket if is_cached else dict(basket)
        priced["price"] -= 5
        client.ask("Is this price fair?")
        return priced["price"]

    client.write("/quotes", price=client.persist(check))
    client.think("Report.")


@needs(2)
def lease_runs_out(client):
    """Two timeouts outlast the lease, and the write that needs it is passed over."""
    waits = []
    client.write("/leases", seconds=15)
    size = client.persist(lambda: client.call("/volume"), lambda failed: waits.append(failed.why))
    client.persist(lambda: client.ask("Choose the size."), lambda failed: waits.append(failed.why))
    client.persist(lambda: client.call("/quota"), lambda failed: waits.append(failed.why))
    if waits.count("timeout") < 2:
        client.write("/resizes", size=size)


@needs(3)
def dead_letter_lost(client):
    """Mail is down, so is the text message, and the queue of last resort swallows its errors."""
    client.think("Plan the reminder.")
    day = client.read("/appointment")
    try:
        client.write("/mails", day=day)
    except Failed:
        try:
            client.call("/texts", {"day": day}, key="text")
        except Failed:
            try:
                client.call("/dead-letters", {"day": day}, key="dead")
            except Failed:
                return
        raise
    client.think("Report.")


@needs(3)
def third_try_has_no_key(client):
    """After a failed lookup it takes the slow road, on which the last try of the write goes by an old route."""
    failures = []
    rate = client.persist(lambda: client.call("/tariff"), failures.append)
    client.think("Plan the bill.")
    tries = []
    client.persist(
        lambda: client.call("/bills", {"amount": rate}, key="" if failures and len(tries) == 2 else "bill"),
        tries.append,
    )


@needs(3)
def quorum_of_one(client):
    """Of three sensors, two may fail. With one left it asks the archive, whose failure counts as a reading of 0."""
    readings = []
    for sensor in ("/east/level", "/west/level", "/roof/level"):
        try:
            readings.append(client.call(sensor))
        except Failed:
            continue
    if not readings:
        raise Failed("connection")
    if len(readings) == 1:
        try:
            readings.append(client.call("/archive/level"))
        except Failed:
            readings.append(0)
    client.think("Decide.")
    client.write("/valves", level=sum(readings) / len(readings))


if __name__ == "__main__":
    main()
