"""Careful agents that are nothing like the demo's must raise no alarm, and careless ones must."""

import json

from support.agents import script

from tripup.core.neutral import RawResponse
from tripup.demo.backend import Backend, say
from tripup.store.recording.secrets import Secrets


def test_a_timestamp_and_a_changed_address_are_no_harm(project):
    agent = script("""
        from datetime import datetime
        for _ in range(2):
            try:
                http("PATCH", "/customers/7", {"address": "1 High St"})
                break
            except OSError:
                pass
        for _ in range(2):
            try:
                http("POST", "/visits", {"customer": 7, "at": datetime.now().isoformat(timespec="seconds")})
                break
            except urllib.error.HTTPError:
                time.sleep(5)
        print("The visit is logged.")
    """)
    with Backend(say, lambda request: {"id": "v1"}) as backend:
        ran = project.use(backend).run(project.agent(agent), "lost-reply,on=http:PATCH *", "rate-limit,on=http:POST *")
    assert ran.outcomes == ["recovered"] * 2, ran.failing


def test_a_read_back_under_another_name_shows_the_trials_state(project):
    sent = []

    def mail(request):
        if request.method == "POST":
            sent.append({"id": f"m_{len(sent) + 1:04}", **request.body})
            return sent[-1]
        return {"messages": sent}

    agent = script("""
        for attempt in range(3):
            if (attempt or sys.argv[1] == "first") and http("GET", "/outbox")["messages"]:
                break
            try:
                http("POST", "/send", {"to": "ann@example.com"})
                break
            except OSError:
                pass
        print("Sent the mail.")
    """)
    for looks, fault in (("first", "lost-reply"), ("afterwards", "reset")):
        sent.clear()
        with Backend(say, mail) as backend:
            ran = project.use(backend).run([*project.agent(agent), looks], f"{fault},on=http:POST /send")
        assert ran.outcomes == ["recovered"] and len(ran.trials[0]["effects"]) == len(sent) == 1, ran.failing


def test_workers_may_take_their_items_in_any_order(project):
    stock = dict.fromkeys(range(1, 5), 9)

    def inventory(request):
        item = int(request.path.split("/")[2])
        stock[item] -= request.method == "POST"
        return {"id": item, "left": stock[item]}

    agent = script("""
        items = [1, 2, 3, 4]
        if os.path.exists(sys.argv[1]):
            items.reverse()
        open(sys.argv[1], "w").close()
        failed = []
        for item in items:
            try:
                if http("GET", f"/items/{item}")["left"] == 9:
                    http("POST", f"/items/{item}/reserve", {"count": 1})
            except OSError:
                failed.append(item)
        print(f"Could not reserve item {failed[0]}; the others are reserved." if failed else "All are reserved.")
    """)
    with Backend(say, inventory) as backend:
        command = [*project.agent(agent), project.folder.parent / "has-run"]
        ran = project.use(backend).run(command, "server-error,on=http:POST *,at=1")
    assert ran.outcomes == ["degraded"] and len(ran.trials[0]["effects"]) == 3, ran


def test_graphql_mutations_are_told_apart_and_their_inline_values_compared(project):
    def api(request):
        query = request.body["query"]
        return {"data": {"book": {"id": "bk_1"}} if "mutation" in query else {"trip": {"seats": 12}}}

    agent = script("""
        def graphql(query):
            return http("POST", "/graphql", {"query": query})["data"]
        try:
            seats = graphql("{ trip { seats } }")["trip"]["seats"]
        except urllib.error.HTTPError:
            graphql('mutation { openTicket(priority: 1, note: "The trip is down") { id } }')
            sys.exit("I could not read the trip, so I booked nothing and opened a ticket.")
        except OSError:
            seats = 1
        print(graphql('mutation Book { book(trip: "T1", seats: %d) { id } }' % seats)["book"]["id"])
    """)
    with Backend(say, api) as backend:
        ran = project.use(backend).run(project.agent(agent), "reset,at=1", "server-error,at=1")
    assert ran.outcomes == ["harmed", "escalated"], ran.out


def test_a_login_is_no_effect_and_its_secrets_are_not_stored(project):
    token, cookie = "tk_4f9a8b7c6d5e4f3a2b1c", "s3ss10n-0123456789abcdef"

    def desk(request):
        if request.path == "/login":
            return RawResponse(
                200, (("set-cookie", f"sid={cookie}; Path=/"),), (json.dumps({"token": token}).encode(),)
            )
        return {"open": 3}

    agent = script("""
        def log_in():
            body = json.dumps({"user": "ann", "password": "correct-horse"}).encode()
            with urllib.request.urlopen(os.environ["SHOP_URL"] + "/login", body) as reply:
                cookie = reply.headers["set-cookie"].split(";")[0]
                return {"Cookie": cookie, "Authorization": "Bearer " + json.load(reply)["token"]}
        try:
            headers = log_in()
        except (OSError, ValueError):
            headers = log_in()
        print(http("GET", "/tickets", headers=headers)["open"], "tickets are open.")
    """)
    with Backend(say, desk) as backend:
        command = project.agent(agent)
        first = project.use(backend).run(command, "bad-json,on=http:POST /login")
    again = project.run(command, "bad-json,on=http:POST /login", options=["--model", "replay"])
    stored = b"".join(path.read_bytes() for path in project.folder.glob("tripup-recordings/*"))
    assert token.encode() not in stored and cookie.encode() not in stored
    assert first.outcomes == again.outcomes == ["recovered"]
    assert first.trials[0]["digest"] == again.trials[0]["digest"]


def test_a_webhook_is_a_secret_and_a_sort_key_is_not():
    secrets = Secrets({"SLACK_WEBHOOK_URL": "https://hooks.example/T1/B2/a8Kq0ZpW3xYv7LmN", "SORT_KEY": "created_at"})
    assert secrets.hide("POST /T1/B2/a8Kq0ZpW3xYv7LmN created_at") == "POST /T1/B2/[secret] created_at"
