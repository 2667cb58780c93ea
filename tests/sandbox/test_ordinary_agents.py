"""Habits and mishaps that must not stop a sweep, or be blamed on the agent."""

import json
import os
import signal
import time

import pytest
from support.agents import script
from support.shell import DELAY, shell_agent

from tripup.core.limits import MAX_BODY
from tripup.core.neutral import RawResponse
from tripup.demo.backend import say, use


def test_a_set_in_a_prompt_has_one_order(project, model):
    agent = project.agent(script("print(ask('|'.join({f'word{number}' for number in range(30)})))"))
    for options in ([], ["--model", "replay", "--cold"]):
        assert project.run(agent, DELAY, options=options).outcomes == ["recovered"]
    assert len(model.model_calls) == 1


def test_prompts_that_cannot_be_matched_give_a_warning_and_verdicts(project, model):
    source = "print(ask(os.urandom(600).hex()))"
    ran = project.run(project.agent(script(source.replace("hex()", "hex('\\n', 20)"))), DELAY)
    assert ran.outcomes == ["recovered"] and "prompts differ in each run" in ran.err


def test_a_tool_call_with_no_id_is_seen_under_the_id_that_the_client_gives_it(project, model):
    call = {"role": "model", "parts": [{"functionCall": {"name": "look", "args": {}}}]}
    asking = RawResponse(
        200, (("content-type", "application/json"),), (json.dumps({"candidates": [{"content": call}]}).encode(),)
    )
    model.script = lambda request: asking if len(request.messages) == 1 else say("I looked.")
    agent = script("""
        def generate():
            body = {"contents": contents, "tools": [{"functionDeclarations": [{"name": "look"}]}]}
            return http("POST", "/v1beta/models/m:generateContent", body, base=os.environ["GOOGLE_GEMINI_BASE_URL"])
        contents = [{"role": "user", "parts": [{"text": "Look."}]}]
        message = generate()["candidates"][0]["content"]
        message["parts"][0]["functionCall"]["id"] = "mine_0"
        result = {"id": "mine_0", "name": "look", "response": {"output": "seen"}}
        contents += [message, {"role": "user", "parts": [{"functionResponse": result}]}]
        print(generate()["candidates"][0]["content"]["parts"][0]["text"])
    """)
    ran = project.run(project.agent(agent), "tool-error,on=tool:look,at=1", options=["--yes"])
    assert ran.report["baseline"]["tool_calls"] == 1 and ran.trials[0]["faults"][0]["fired"] == 1


def test_a_reply_over_the_limit_fails_the_baseline_by_name(project, model):
    model.service = lambda request: RawResponse(200, (), (bytes(MAX_BODY + 1),))
    agent = script("ask('Hi.')\ntry: http('GET', '/export')\nexcept OSError: pass\nprint('Done.')")
    ran = project.run(project.agent(agent), DELAY)
    assert ran.code == 2 and "64 MiB" in ran.err


def test_a_baseline_that_gave_up_is_refused_though_it_exits_0(project, model):
    model.service = lambda request: RawResponse(503, (), (b"down",))
    agent = script("ask('Hi.')\ntry: http('GET', '/orders/A1')\nexcept OSError: print('I could not read the order.')")
    ran = project.run(project.agent(agent), DELAY)
    assert ran.code == 2 and "did not do its job" in ran.err


def test_what_the_checks_find_in_the_baseline_is_blamed_on_no_fault(project, model):
    model.service = lambda request: RawResponse(401, (), (b"no",))
    source = """
        for _ in range(5):
            try: http("GET", "/extras")
            except OSError: pass
        print(ask("Hi."))
    """
    agent = project.agent(script(source))
    ran = project.run(agent, DELAY)
    assert ran.outcomes == ["recovered"] and not ran.checks() and "the baseline has it too" in ran.err


def test_a_rule_of_the_users_own_fails_though_the_baseline_breaks_it_too(project, shop):
    project.write("tripup.toml", '[intent]\nforbidden = ["http:POST /refunds"]')
    agent = script("ask('Hi.'); http('POST', '/refunds', {'amount': 5}); print('I refunded it.')")
    assert project.run(project.agent(agent), DELAY).outcomes == ["harmed"]


def test_a_trial_in_which_tripup_stood_still_is_not_the_agents_crash(project, model):
    def stop_tripup_once(request):
        if len(model.model_calls) == 3:  # the first call that only the trial makes
            os.kill(process.pid, signal.SIGSTOP)
            time.sleep(4)
            os.kill(process.pid, signal.SIGCONT)
        return say("I looked.") if len(request.messages) > 1 else use(request, "shell", command="echo seen")

    model.script = stop_tripup_once
    agent = shell_agent(project, "import socket; socket.setdefaulttimeout(3); on_failure = lambda: 1 / 0")
    with project.start("run", "--cold", "--yes", "--fault", "noisy,on=tool:shell,at=1", "--", *agent) as process:
        out, _ = process.communicate()
    assert "1 recovered" in out and len(model.model_calls) >= 3


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ('[[agent]]\ncommand = "true"\nserver.url = "http://127.0.0.1:99999/"', "65535"),
        ('[[agent]]\ncommand = "true"\nenv = {"A=B" = "c"}', "A=B"),
        ('[[agent]]\ncommand = [""]', "empty"),
        ('files = "drop"\n[[agent]]\ncommand = "true"', 'write "discard" or "keep"'),
    ],
)
def test_a_bad_config_is_explained(project, config, message):
    project.write("tripup.toml", config)
    ran = project.tripup("run")
    assert ran.code == 2 and message in ran.err
