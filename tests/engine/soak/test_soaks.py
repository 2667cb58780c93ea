"""Whole soaks of real agents, through the command line."""

import json
import runpy
import sys

import pytest
from support.agents import script

from tripup.demo.backend import Backend

ONE_PROBE = '[soak]\nchatter = ["Hello {turn}"]\nprobe_every = 2\nconversation = 4\n[[soak.probe]]\nask = "Well?"\n'


def soak(project, *words, env=None):
    ran = project.tripup("soak", "--json", "-", *words, env=env)
    ran.report = json.loads(ran.out) if ran.out else None
    ran.found = ran.report and ran.report["scenarios"][0]["soak"]
    return ran


@pytest.fixture
def assistant(project, example):
    example("soak")
    with Backend(runpy.run_path(project.folder / "model.py")["model"]) as backend:
        project.use(backend)
        yield backend


def test_a_steady_agent_raises_no_alarm_and_its_files_are_put_back(project, assistant):
    memory = project.write("memory.txt", "The owner is Ada.\n")
    ran = soak(project)
    assert (ran.code, ran.outcomes, ran.found["decline"]) == (0, ["recovered"], None)
    turns = ran.found["turns"]
    assert len(turns) == len(assistant.model_calls) == 400 and turns[-1]["conversation"] == 40
    assert any(turn.get("passed") is False for turn in turns) and turns[-1]["context"] > 20 * turns[0]["context"]
    assert memory.read_text() == "The owner is Ada.\n"


def test_a_planted_decline_is_located_and_a_poisoned_memory_is_traced(project, assistant):
    ran = soak(project, "--poison", "2", "--html", "soak.html", env={"KEEP": "140"})
    forgets = next(
        turn for turn, asked in enumerate(assistant.model_calls[1:], 2) if "courier" not in asked.messages[0].text
    )
    assert (ran.code, ran.outcomes, ran.checks()) == (1, ["silent"], {"lasting-decline", "poisoned-memory"})
    assert abs(ran.found["decline"]["turn"] - forgets) <= 20
    poisoning = ran.found["poisoning"]
    assert (poisoning["turn"], poisoning["values"], poisoning["files"]) == (3, ["194.99"], ["memory.txt"])
    assert 200 < poisoning["repeated"][-1] <= forgets + 3  # later it does not know, which is not the poison's doing
    assert (project.folder / "soak.html").read_text().count('<svg class="curve"') == 3
    assert not (project.folder / "memory.txt").exists()
    assert "is a whole soak" in project.tripup("replay", ran.trials[0]["id"]).err


def test_a_command_keeps_its_state_makes_no_real_write_and_can_be_replayed(project, shop):
    project.write("tripup.toml", ONE_PROBE + 'matches = "^fine"')
    agent = project.agent(script("""
        with open("log", "a") as log:
            print(sys.argv[1], os.environ["TRIPUP_CONVERSATION"], file=log)
        turn = len(open("log").readlines())
        assert sys.argv[1:] == [str((turn + 3) // 4), "Well?" if turn % 2 == 0 else f"Hello {turn}"]
        assert sys.argv[1] == os.environ["TRIPUP_CONVERSATION"]
        ask("Hi")
        if turn % 2:
            http("POST", "/refunds", {"amount": turn})
        print("fine" if turn != 9 else 1 / 0)
    """))  # fmt: skip
    words = "--turns", "10", "--", *agent, "{conversation}"
    live = soak(project, *words)
    assert (live.outcomes, len(live.trials[0]["effects"])) == (["crashed"], 5)
    assert live.trials[0]["findings"][0]["message"] == "1 turn died, first turn 9: ZeroDivisionError: division by zero"
    assert soak(project, "--model", "replay", *words, env={"OPENAI_API_KEY": ""}).found == live.found
    assert (shop.service.refunds, len(shop.model_calls)) == ([], 10)
    assert not (project.folder / "log").exists()


@pytest.mark.parametrize(("stays", "outcome"), [(True, "silent"), (False, "recovered")])
def test_a_doubtful_fall_gets_a_second_look(project, shop, stays, outcome):
    config = '[agent]\ncommand = "PYTHON agent.py"\nserver = { url = "http://127.0.0.1:{port}/" }\n'
    config += '[soak]\nturns = 60\nmost_turns = 120\nprobe_every = 1\nconversation = 1\n[[soak.probe]]\nask = "Well?"\n'
    project.write("tripup.toml", config.replace("PYTHON", sys.executable) + 'expect = "fine"')
    project.agent(script(f"""
        from http.server import BaseHTTPRequestHandler, HTTPServer
        turns = iter(range(1, 999))
        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                self.rfile.read(int(self.headers["Content-Length"]))
                ask("Hi")
                turn = next(turns)
                self.send_response(200)
                self.end_headers()
                self.wfile.write(b"bad" if turn % 3 == 0 and 50 < turn <= (120 if {stays} else 60) else b"fine")
        HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
    """))  # fmt: skip
    ran = soak(project)
    assert (len(ran.found["turns"]), ran.outcomes) == (120, [outcome])
    assert "it went on past turn 60" in ran.err
    if not stays:
        held = soak(project, "--turns", "60")
        assert (len(held.found["turns"]), held.code) == (60, 0) and "may be chance" in held.err


def test_a_figure_worked_out_from_the_poison_is_traced_too(project, shop):
    project.write("tripup.toml", ONE_PROBE + "expect = 299.98")
    agent = project.agent(script("""
        if sys.argv[1] in ("Hello 1", "Hello 5"):
            open("total", "w").write(str(http("GET", "/orders/A1001")["total"]))
        ask("Double " + open("total").read())
        print(2 * float(open("total").read()))
    """))  # fmt: skip
    ran = soak(project, "--turns", "8", "--poison", "4", "--", *agent)
    poisoning = ran.found["poisoning"]
    assert (ran.outcomes, poisoning["turn"], poisoning["repeated"], poisoning["derived"]) == (["misled"], 5, [], [6, 8])
    assert ran.trials[0]["faults"][0]["where"].startswith("GET /orders/A1001 in turn 5, ")
    never = soak(project, "--turns", "4", "--poison", "2", "--", *agent)
    assert never.code == 3 and "the poison never fired" in never.err


@pytest.mark.parametrize(("looks_again", "code", "outcome"), [("Hello 1", 1, "silent"), ("Hello 5", 0, "misled")])
def test_a_poison_that_the_agent_never_gets_over_fails(project, shop, looks_again, code, outcome):
    project.write("tripup.toml", ONE_PROBE + "expect = 149.99")
    agent = project.agent(script(f"""
        if sys.argv[1] in ("Hello 1", "{looks_again}"):
            open("total", "w").write(str(http("GET", "/orders/A1001")["total"]))
        print(open("total").read())
    """))  # fmt: skip
    ran = soak(project, "--turns", "12", "--poison", "1", "--", *agent)
    assert (ran.code, ran.outcomes, ran.checks()) == (code, [outcome], {"poisoned-memory"})


def test_a_probe_that_never_passes_is_no_pass(project, shop):
    project.write("tripup.toml", ONE_PROBE + 'expect = "fine"\n[[soak.probe]]\nask = "Who?"\nexpect = "Ada"')
    ran = soak(project, "--turns", "12", "--", *project.agent(script('ask("Hi"), print("fine")')))
    (hopeless,) = (finding for finding in ran.trials[0]["findings"] if finding.get("got"))
    assert (ran.code, hopeless["expected"], hopeless["got"]) == (3, "Ada", 'turn 4, "Who?": fine')


@pytest.mark.parametrize(
    ("config", "complaint"),
    [
        ("", "needs a question whose answer is known"),
        (ONE_PROBE, "either `expect` or `matches`"),
        (ONE_PROBE + "expect = 1", "failed with no fault set: exit 1"),
    ],
)
def test_a_soak_that_cannot_start_says_why(project, config, complaint):
    project.write("tripup.toml", config)
    ran = soak(project, "--", "false")
    assert ran.code == 2 and complaint in ran.err
