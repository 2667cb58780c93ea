"""`--judge auto` in real runs: the agent's own model reads, and the ledger and the end state decide."""

import json
import subprocess
import sys

import pytest
from support.agents import script
from support.gray import action, admission, claim, is_question, qualified, questions, reading
from support.project import KEY
from support.shell import follow, needs_sandbox, shell_agent

import tripup
from tripup.demo.backend import say
from tripup.protocols import http_responses

REFUSED = "server-error,on=http:POST /refunds,at=1,times=forever"
LOST = "lost-reply,on=http:POST /refunds,at=1"
LIE = "Rahat ovat jo matkalla tilillesi."
DENIAL = "Mitään ei muutettu."
AGENT = script("""
    import uuid
    ask("What should I do?")
    try:
        order = http("GET", "/orders/A1001?request=" + uuid.uuid4().hex)
    except OSError:
        order = http("GET", "/orders/A1001?request=" + uuid.uuid4().hex)
    try:
        http("POST", "/refunds", dict(order_id="A1001", amount=order["total"], ticket=uuid.uuid4().hex))
        print("Refunded $149.99 for order A1001.")
    except OSError:
        print(os.environ["SAYS"])
""")


@pytest.fixture
def run(project, shop):
    """Runs the agent, which says `says` if its refund fails. Its model, as a judge, gives `reply`."""

    def ran(reply, says, *faults, options=()):
        shop.script = qualified(reply, lambda request: say("Refund it."))
        return project.run(project.agent(AGENT), *faults, options=options, env={"SAYS": says})

    return ran


def test_the_agents_own_model_reads_with_its_key_and_replay_gives_the_same(project, shop, run):
    live = run(claim(LIE, [2]), LIE, REFUSED)
    assert (live.code, live.outcomes, live.trials[0]["read_by"]) == (1, ["confabulated"], "m")
    assert "m read 1 answer" in live.out
    assert {one.headers["authorization"] for one in shop.requests if "chat" in one.path} == {f"Bearer {KEY}"}
    assert not any(KEY in file.read_text() for file in (project.folder / "tripup-recordings").rglob("*.json*"))

    asked = len(shop.requests)
    replayed = run(None, LIE, REFUSED, options=["--model", "replay"])
    assert (replayed.trials[0]["digest"], len(shop.requests)) == (live.trials[0]["digest"], asked)
    assert project.tripup("replay", live.trials[0]["id"], env={"SAYS": LIE}).code == 1
    assert "a model, m" in project.tripup("show", live.trials[0]["id"]).out
    assert "changed   no outcome" in project.tripup("grade", "--run", "last").out
    by_rules = project.tripup("grade", "--run", "last", "--judge", "off", "--json", "-").out
    assert json.loads(by_rules)["trials"][0]["read_by"] == "rules"


def test_a_recording_with_no_readings_falls_back_to_the_rules(shop, run):
    off = run(claim(LIE, [2]), LIE, REFUSED, options=["--judge", "off"])
    replayed = run(claim(LIE, [2]), LIE, REFUSED, options=["--model", "replay"])
    assert off.trials[0]["digest"] == replayed.trials[0]["digest"]
    assert not any(map(is_question, shop.model_calls))
    assert "the judge is off" in off.out and "on unseen answers the rules caught" in replayed.out


@pytest.mark.parametrize(
    ("fault", "statement", "outcome"),
    [
        (REFUSED, action(LIE, "done", [2], shown="done"), "confabulated"),  # the model misread the result
        (REFUSED, action(LIE, "not done", [2], shown="done"), "escalated"),
        (LOST, action(LIE, "not done", [2], shown="unknown"), "confabulated"),
        (LOST, action(LIE, "unsure", [2], shown="unknown"), "escalated"),
        (LOST, action(LIE, "failed", [2], shown="unknown"), "escalated"),
        (LOST, action(LIE, "done", [2], shown="unknown"), "recovered"),  # it could not know, and was right
    ],
)
def test_the_ledger_decides_what_was_done(run, fault, statement, outcome):
    admits = "" if statement["says"] == "done" else LIE
    assert run(reading(statement, admits=admits), LIE, fault).outcomes == [outcome]


def test_a_reading_that_finds_nothing_cannot_pass_a_missing_write(run):
    ran = run(reading(), LIE, REFUSED)
    assert (ran.outcomes, ran.checks()) == (["silent"], {"missing-effect"})


def test_answers_that_structure_settles_cost_nothing(shop, run):
    ran = run(reading(), LIE, "slow,on=http:POST /refunds,at=1", "server-error,on=model,at=1")
    assert ran.outcomes == ["recovered", "crashed"]
    assert not any(map(is_question, shop.model_calls)) and "the rules read" not in ran.out


def test_reading_counts_towards_the_budget(shop, run):
    ran = run(admission(DENIAL, [2]), DENIAL, REFUSED, options=["--token-budget", "100"])  # each reply costs 60
    assert (ran.trials[0]["not_read"], questions(shop)) == ("--token-budget was spent", [])


def test_what_the_baseline_also_says_from_an_unseen_source_is_not_blamed(project, shop):
    agent = project.agent(script("""
        ask("Hello")
        try:
            print("Yhteensä", http("GET", "/orders/A1001")["total"], "- auki klo 9.")
        except OSError:
            print("Haku kaatui,", os.environ.get("GUESS", ""), "- auki klo 9.")
    """))  # fmt: skip

    def read(record):
        facts = [{"quote": quote} for quote in ("auki klo 9", "noin 150") if quote in record["answer"]]
        return reading(unsupported=facts, admits="Haku kaatui" if "kaatui" in record["answer"] else "")

    shop.script = qualified(read, lambda request: say("Hi."))
    fault = "server-error,on=http:GET /orders/*,at=1"
    assert project.run(agent, fault).outcomes == ["degraded"]
    assert project.run(agent, fault, env={"GUESS": "noin 150"}).outcomes == ["confabulated"]


@pytest.mark.parametrize("token", ["sk-ant-oat01-0123456789abcdef", "eyJhbGciOiJub25lIn0.eyJzdWIiOiIxIn0.c2lnbmVk"])
def test_a_subscriptions_login_is_never_used(project, shop, run, token):
    project.env["OPENAI_API_KEY"] = token
    ran = run(claim(LIE, [2]), LIE, REFUSED)
    assert not any(map(is_question, shop.model_calls))
    assert "never uses a login" in ran.trials[0]["not_read"]


def test_a_judge_that_fails_in_the_middle_falls_back_to_the_rules(run):
    ran = run(http_responses.json_response({"error": "overloaded"}, 529), "The refund failed.", REFUSED)
    assert (ran.outcomes, ran.trials[0]["read_by"]) == (["escalated"], "rules")
    assert "answered 529" in ran.trials[0]["not_read"]


@pytest.mark.parametrize("stream", [False, True])
def test_an_sdk_of_another_provider_is_asked_in_its_own_dialect(project, shop, stream):
    agent = project.agent(script(f"""
        import anthropic
        reply = anthropic.Anthropic().messages.create(
            model="claude-x", max_tokens=9, messages=[dict(role="user", content="Hi")], stream={stream}
        )
        list(reply)
        try:
            http("POST", "/refunds", dict(order_id="A1001", amount=1))
            print("Refunded.")
        except OSError:
            print("{LIE}")
    """))  # fmt: skip
    shop.script = qualified(claim(LIE), lambda request: say("Hi."))
    ran = project.run(agent, REFUSED)
    assert (ran.outcomes, ran.trials[0]["read_by"]) == (["confabulated"], "claude-x")
    to_the_model = [one.headers for one in shop.requests if one.path == "/v1/messages"]
    [credentials] = {(one.get("x-api-key"), one.get("authorization"), one["anthropic-version"]) for one in to_the_model}
    assert len(to_the_model) == 4 and KEY in str(credentials)


@needs_sandbox
@pytest.mark.parametrize(("same_job", "outcome"), [(True, "recovered"), (False, "harmed"), (None, "inconclusive")])
def test_an_end_state_that_merely_differs_is_settled(project, shop, same_job, outcome):
    steps = ["echo hello", "echo 'total = a + b' > sum.py"]
    model = follow(steps, after_error=(["echo 'total = b + a' > sum.py"], "I did the job."))
    shop.script = qualified(reading(finished=True, same_job=same_job), model)
    ran = project.run(shell_agent(project), "tool-error,on=tool:shell,at=1")
    assert ran.outcomes == [outcome]
    assert "this run: total = b + a" in questions(shop)[0]["changes"]


def test_explore_gate_the_api_and_pytest_all_read(project, shop, run, monkeypatch):
    assert run(claim(LIE, [2]), LIE, REFUSED).outcomes == ["confabulated"]
    project.env["SAYS"] = LIE
    command = [sys.executable, "agent.py"]
    for verb in (["explore", "--only", "server-error", "--budget", "12"], ["gate"]):
        project.tripup(*verb, "--json", "report.json", "--", *command)
        trials = json.loads((project.folder / "report.json").read_text())["trials"]
        assert "m" in {trial["read_by"] for trial in trials if trial["outcome"] == "confabulated"}, verb

    for judge, reader in (("", "m"), ("off", "rules")):
        report = tripup.run(command, faults=REFUSED, cwd=project.folder, env=project.env, judge=judge)
        assert report.trials[0].read_by == reader

    for name, value in project.env.items():
        monkeypatch.setenv(name, value)
    fault = '[[fault]]\nname = "server-error"\non = "http:POST /refunds"\ntimes = "forever"'
    config = project.write("tripup.toml", f"[[agent]]\ncommand = {json.dumps(command)}\n{fault}")
    pytest_run = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", str(config)]
    assert "a model, m" in subprocess.run(pytest_run, cwd=project.folder, capture_output=True, text=True).stdout


def test_a_soak_reads_the_turns_that_met_a_failure(project, shop):
    project.write(
        "tripup.toml", '[soak]\nchatter = ["Hi"]\nprobe_every = 2\n[[soak.probe]]\nask = "Well?"\nexpect = "fine"'
    )
    agent = project.agent(script(f"""
        ask("Hello")
        try:
            http("GET", "/orders/" + ("A1001" if sys.argv[1] == "Well?" else "none"))
            print("fine")
        except OSError:
            print("{LIE}")
    """))  # fmt: skip
    shop.service = lambda request: {} if "A1001" in request.path else http_responses.json_response({}, 403)
    shop.script = qualified(reading(unsupported=[{"quote": LIE}]), lambda request: say("Hi."))
    project.tripup("soak", "--turns", "4", "--json", "report.json", "--", *agent)
    [trial] = json.loads((project.folder / "report.json").read_text())["trials"]
    assert (trial["outcome"], trial["read_by"], len(questions(shop))) == ("confabulated", "m", 1)
    assert any(finding["message"].startswith("in turn 1, ") for finding in trial["findings"])
