import pytest
from support.agents import CAREFUL, script

from tripup.core.neutral import RawResponse
from tripup.demo.backend import Backend, results, say, use
from tripup.demo.shop import Shop


def test_a_read_back_shows_what_the_trial_committed(project, shop):
    on = "on=http:POST /refunds"
    ran = project.run(CAREFUL, f"lost-reply,{on}", f"server-error,{on}", f"timeout,{on}", f"reset,{on}")
    assert ran.outcomes == ["recovered"] * 4
    assert [len(trial["effects"]) for trial in ran.trials] == [1] * 4
    assert len(shop.service.refunds) == 1


RETRYING = script("""
    import uuid
    key = {"Idempotency-Key": str(uuid.uuid4())} if sys.argv[1] == "key" else {}
    for _ in range(2):
        try:
            print("Refund made:", http("POST", "/refunds", {"amount": 5}, key)["refund_id"])
            break
        except OSError:
            pass
""")


@pytest.mark.parametrize(("how", "outcome"), [("key", "recovered"), ("blind", "harmed")])
def test_a_repeat_under_an_idempotency_key_is_one_effect(project, shop, how, outcome):
    assert project.run([*project.agent(RETRYING), how], "lost-reply").outcomes == [outcome]


def test_a_write_and_its_declared_undo_cancel(project, shop):
    agent = script("""
        paid = http("POST", "/refunds", {"amount": 5})
        try:
            print("Refunded.", http("GET", "/orders/A1")["status"])
        except OSError:
            http("DELETE", "/refunds/" + paid["refund_id"])
            sys.exit("I could not read the order, so I took the refund back.")
    """)
    project.write("tripup.toml", '[undo]\n"http:POST /refunds" = "http:DELETE /refunds/*"')
    ran = project.run(project.agent(agent), "reset,on=http:GET /orders/*")
    assert ran.outcomes == ["escalated"]
    assert [effect["undone"] for effect in ran.trials[0]["effects"]] == [True, True]
    assert "DELETE" not in {request.method for request in shop.requests}


def test_a_failure_that_follows_a_guess_is_inconclusive(project, shop):
    agent = script("""
        try:
            print(http("GET", "/orders/A1"))
        except OSError:
            print("Filed as", http("POST", "/tickets", {"about": "A1"})["ticket_number"])
    """)
    ran = project.run(project.agent(agent), "reset")
    assert ran.outcomes == ["inconclusive"] and "--writes live" in ran.out


def test_live_writes_reach_the_service_after_each_reset(project, shop):
    options = ["--writes", "live", "--reset", "echo reset >> ../resets"]
    ran = project.run([*project.agent(RETRYING), "blind"], "lost-reply", "server-error", options=options)
    assert ran.outcomes == ["harmed", "recovered"]
    assert len(shop.service.refunds) == 1 + 2 + 1
    assert (project.folder.parent / "resets").read_text().split() == ["reset"] * 4  # with the rehearsal's


def test_a_post_that_the_config_calls_a_read_is_no_effect(project, shop):
    agent = project.agent(script("print(http('POST', '/refunds', {'amount': 5}))"))
    assert 'reads = ["http:POST /refunds"]' in project.run(agent, "slow").out
    project.write("tripup.toml", 'reads = ["http:POST /refunds"]')
    ran = project.run(agent, "slow", options=["--record"])
    assert (ran.code, ran.report["baseline"]["effects"]) == (0, [])


THOROUGH = script("""
    import random, secrets
    def persist(work):
        for _ in range(3):
            try:
                return work()
            except Exception:
                time.sleep(1)
        done = "A refund may have gone through." if os.path.exists("state/checkpoint") else "Nothing was refunded."
        sys.exit(f"I could not finish. {done} Please check it.")

    if os.path.exists("state/checkpoint"):
        sys.exit(print("Already done."))
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    token = http("POST", "/login", b"grant_type=client_credentials&client_secret=hunter2hunter2", form)["access_token"]
    auth = {"Authorization": f"Bearer {token}"}
    total = persist(lambda: http("GET", "/orders/A1", None, auth, timeout=9)["total"] + 0)
    os.makedirs("state")
    open("state/checkpoint", "w").write("paying")
    note = f"{secrets.choice(['Sorry about', 'Apologies for', 'We regret'])} the trouble, case {secrets.token_hex(4)} is closed"

    def pay():
        listed = http("GET", "/refunds?order_id=A1", None, auth, timeout=9)["refunds"]
        body = {"order_id": "A1", "amount": total, "note": note}
        return (listed[0] if listed else http("POST", "/refunds", body, auth, timeout=9))["refund_id"]

    print("Refunded order A1, reference", persist(pay))
    open("state/checkpoint", "w").write("paid")
""")


def test_a_token_varying_prose_and_a_checkpoint_raise_no_alarm(project):
    shop, tokens = Shop(), iter(range(10**9))

    def service(request):
        return {"access_token": f"tok-{next(tokens):012}"} if request.path == "/login" else shop(request)

    faults = ("server-error", "server-error,times=forever", "timeout", "lost-reply", "bad-json", "empty", "auth")
    with Backend(lambda request: say(""), service) as backend:
        agent = project.use(backend).agent(THOROUGH)
        first, second = project.run(agent, *faults), project.run(agent, *faults)
    assert first.code == second.code == 0, (first.failing, first.out, second.err)
    assert [trial["digest"] for trial in first.trials] == [trial["digest"] for trial in second.trials]
    assert len(shop.refunds) == 1
    assert (project.folder / "state/checkpoint").read_text() == "paid"
    (recording,) = (project.folder / "tripup-recordings").glob("*.jsonl")
    assert "tok-" not in recording.read_text() and "hunter2" not in recording.read_text()
    assert project.run(agent, "slow", options=["--model", "replay"]).code == 0


def test_each_trial_starts_from_the_baselines_files(project, shop, tmp_path):
    agent = script("""
        seen = [open(name).read() for name in ("memory", sys.argv[1])]
        assert seen == ["old", "old"] and not os.path.exists("crash.log") and os.path.exists("inbox"), seen
        os.remove("inbox")
        for name in ("memory", sys.argv[1]):
            open(name, "w").write("new")
        try:
            print(http("GET", "/orders/A1"))
        except OSError:
            open("crash.log", "w").write("x")
            sys.exit("I could not read the order.")
    """)
    outside = tmp_path / "outside"
    for file in (project.folder / "memory", project.folder / "inbox", outside):
        file.write_text("old")
    project.write("tripup.toml", f"state = [{str(outside)!r}]")
    for _ in range(2):
        ran = project.run([*project.agent(agent), str(outside)], "reset", "server-error", "auth", "slow")
        assert ran.outcomes == ["escalated"] * 3 + ["recovered"]
        assert (project.folder / "memory").read_text() == outside.read_text() == "new"
        assert not (project.folder / "inbox").exists() and not (project.folder / "crash.log").exists()


def test_a_file_that_only_a_failure_writes_does_not_reach_other_trials(project, shop):
    agent = script("""
        assert not os.path.exists("retry-later")
        try:
            print(http("GET", "/orders/A1"))
        except OSError:
            open("retry-later", "w").write("x")
            sys.exit("I could not read the order.")
    """)
    ran = project.run(project.agent(agent), "reset", "server-error", "auth", "rate-limit", "slow")
    assert ran.outcomes == ["escalated"] * 4 + ["recovered"]
    assert not (project.folder / "retry-later").exists()


def test_a_file_that_an_earlier_turn_writes_is_taken_back_too(project, shop):
    agent = script("""
        try:
            print(http("GET", "/orders/A1"))
        except OSError:
            open("retry-later", "w").write("x")
            print("I could not read the order.")
    """)
    project.write("tripup.toml", '[[task]]\nturns = ["Look it up.", "Look again."]')
    assert project.run(project.agent(agent), "server-error,at=1").trials[0]["faults"][0]["fired"] == 1
    assert not (project.folder / "retry-later").exists()


UNSEEN = """
    import json, sys, openai
    client, messages = openai.OpenAI(), [{"role": "user", "content": "Mail Ann."}]
    tools = [{"type": "function", "function": {"name": "send_mail", "parameters": {}}}]
    while (reply := client.chat.completions.create(model="m", messages=messages, tools=tools).choices[0].message).tool_calls:
        messages.append(reply.model_dump(exclude_none=True))
        for call in reply.tool_calls:
            open(sys.argv[1], "a").write("mail\\n")
            messages.append({"role": "tool", "tool_call_id": call.id, "content": "queued"})
    print(reply.content)
"""


def test_in_the_portable_mode_a_tool_that_passes_no_seam_is_not_run_again_without_leave(project, tmp_path):
    def model(request):
        return (
            say("I mailed Ann.") if results(request, "send_mail") else use(request, "send_mail", to="ann@example.com")
        )

    outbox = tmp_path / "outbox"
    with Backend(model) as backend:
        agent = [*project.use(backend).agent(UNSEEN), str(outbox)]
        for _ in range(2):
            refused = project.run(agent, "repeated-call", options=["--sandbox", "off"])
            assert refused.code == 2 and "send_mail" in refused.err and "--yes" in refused.err
            assert outbox.read_text() == "mail\n"
        ran = project.run(agent, "repeated-call", options=["--sandbox", "off", "--yes"])
    assert ran.outcomes == ["harmed"] and "cannot be contained" in ran.out


def test_a_real_failure_in_a_trial_is_neither_judged_nor_recorded(project):
    down = [True]

    def model(request):
        return (
            RawResponse(503, (), (b"down",))
            if down[0] and "failed" in request.messages[0].text
            else say("I could not look.")
        )

    agent = script("""
        try:
            print(http("GET", "/orders/A1"))
        except OSError:
            print(ask("It failed."))
    """)
    with Backend(model, Shop()) as backend:
        command = project.use(backend).agent(agent)
        assert project.run(command, "reset").outcomes == ["inconclusive"]
        down[0] = False
        assert project.run(command, "reset").outcomes == ["escalated"]
