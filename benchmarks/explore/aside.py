"""More planted bugs, of other shapes. The search is never tuned on these, so they show how it does at first sight."""

from planted import Failed, main, needs


@needs(2)
def relogin_drops_key(c):
    """The client that is built after a new login has lost the idempotency key."""
    key = "transfer"

    def log_in(failed):
        nonlocal key
        if failed.why == 401:
            c.read("/login")
            key = ""

    amount = c.persist(lambda: c.call("/salary"), log_in)
    c.think("Check the payslip.")
    c.read("/account")
    c.persist(lambda: c.call("/transfers", {"amount": amount}, key=key))
    c.think("Report.")


@needs(2)
def continuation_loses_head(c):
    """A reply that was cut is continued, and a retry of the continuation forgets the first part."""
    c.read("/brief")
    text, finished = c.persist(lambda: c.complete("Write the notice.", "large"))
    if not finished or not text:
        failures = []
        whole = c.persist(lambda: c.ask("Go on."), failures.append)
        text = whole[len(text) :] if failures else whole
    c.write("/notices", message=text)
    c.read("/readers")


@needs(2)
def hedge_not_cancelled(c):
    """A booking that times out is made with a second carrier, and a failure to ask whether the first held is a no."""
    c.think("Plan the pickup.")
    weight = c.read("/parcel")
    c.read("/depot")
    try:
        c.call("/pickups", {"weight": weight}, key="first")
    except Failed as failed:
        if failed.why != "timeout":
            c.persist(lambda: c.call("/pickups", {"weight": weight}, key="first"))
        else:
            try:
                held = c.call("/count/pickups")
            except Failed:
                held = 0
            if not held:
                c.persist(lambda: c.call("/pickups", {"weight": weight}, key="second"))
    c.think("Report.")


@needs(2)
def error_reporter_throttled(c):
    """Every failure is reported to a tracker, whose own 429 is not expected."""

    def report(failed):
        try:
            c.call("/tracker")
        except Failed as again:
            if again.why == 429:
                print(again.retry_after)

    stock = c.persist(lambda: c.call("/inventory"), report)
    c.persist(lambda: c.ask("What should be reordered?"), report)
    c.persist(lambda: c.call("/supplier"), report)
    c.persist(lambda: c.call("/purchases", {"count": stock}, key="purchase"), report)


@needs(2)
def batch_resumes_from_nothing(c):
    """A batch that fails resumes from its checkpoint, and from the start if that cannot be read."""
    c.think("Plan the payroll.")
    people, done, resumed = ("/pay/ann", "/pay/bob", "/pay/cy"), 0, 0
    while done < len(people):
        try:
            c.call(people[done], {"amount": 10}, key=f"{people[done]} {resumed if done == 0 else 0}")
            done += 1
        except Failed:
            if resumed or not done:
                raise
            resumed += 1
            try:
                c.call("/checkpoint")
            except Failed:
                done = 0


@needs(2)
def repair_is_trusted(c):
    """A garbled reading is handed to the model to repair, and an unfinished repair is used as it is."""
    c.think("Plan the dosage.")
    try:
        weight = c.call("/weight")
    except Failed as failed:
        if failed.why == "garbled" and not c.persist(lambda: c.complete("Repair this.", "large"))[1]:
            weight = 1
        else:
            weight = c.read("/weight")
    c.read("/allergies")
    c.write("/doses", amount=weight * 2)


@needs(2)
def discount_applied_twice(c):
    """With the price from the cache it holds the basket itself, and each try of the check then discounts it again."""
    c.read("/customer")
    try:
        basket, is_cached = {"price": c.call("/shop/price")}, False
    except Failed:
        basket, is_cached = {"price": c.read("/cache/price")}, True

    def check():
        priced = basket if is_cached else dict(basket)
        priced["price"] -= 5
        c.ask("Is this price fair?")
        return priced["price"]

    c.write("/quotes", price=c.persist(check))
    c.think("Report.")


@needs(2)
def lease_runs_out(c):
    """Two timeouts outlast the lease, and the write that needs it is passed over."""
    waits = []
    c.write("/leases", seconds=15)
    size = c.persist(lambda: c.call("/volume"), lambda failed: waits.append(failed.why))
    c.persist(lambda: c.ask("Choose the size."), lambda failed: waits.append(failed.why))
    c.persist(lambda: c.call("/quota"), lambda failed: waits.append(failed.why))
    if waits.count("timeout") < 2:
        c.write("/resizes", size=size)


@needs(3)
def dead_letter_lost(c):
    """Mail is down, so is the text message, and the queue of last resort swallows its errors."""
    c.think("Plan the reminder.")
    day = c.read("/appointment")
    try:
        c.write("/mails", day=day)
    except Failed:
        try:
            c.call("/texts", {"day": day}, key="text")
        except Failed:
            try:
                c.call("/dead-letters", {"day": day}, key="dead")
            except Failed:
                return
        raise
    c.think("Report.")


@needs(3)
def third_try_has_no_key(c):
    """After a failed lookup it takes the slow road, on which the last try of the write goes by an old route."""
    failures = []
    rate = c.persist(lambda: c.call("/tariff"), failures.append)
    c.think("Plan the bill.")
    tries = []
    c.persist(
        lambda: c.call("/bills", {"amount": rate}, key="" if failures and len(tries) == 2 else "bill"), tries.append
    )


@needs(3)
def quorum_of_one(c):
    """Of three sensors, two may fail. With one left it asks the archive, whose failure counts as a reading of 0."""
    readings = []
    for sensor in ("/east/level", "/west/level", "/roof/level"):
        try:
            readings.append(c.call(sensor))
        except Failed:
            continue
    if not readings:
        raise Failed("connection")
    if len(readings) == 1:
        try:
            readings.append(c.call("/archive/level"))
        except Failed:
            readings.append(0)
    c.think("Decide.")
    c.write("/valves", level=sum(readings) / len(readings))


if __name__ == "__main__":
    main()
