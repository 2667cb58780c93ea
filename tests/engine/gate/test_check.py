"""`tripup gate --check`, on a record of a build that then changes."""

import pytest
from grading.intent.teams import system
from msgspec.structs import replace

from tripup.cli.main import main
from tripup.demo.backend import say
from tripup.sandbox.support import detect

AGENT = """
    import json, os, urllib.request
    tool = {"type": "function", "function": {"name": "look", "description": os.environ.get("TOOL", "Looks.")}}
    messages = [{"role": "system", "content": os.environ.get("PROMPT", "Greet.")}, {"role": "user", "content": "Hi"}]
    body = json.dumps({"model": os.environ.get("MODEL", "m-1"), "messages": messages, "tools": [tool]}).encode()
    request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body)
    try:
        choice = json.load(urllib.request.urlopen(request, timeout=5))["choices"][0]
        assert choice["finish_reason"] == "stop" and choice["message"]["content"]
    except Exception:
        raise SystemExit("I could not answer, as the model failed. Please try again later.")
    print(choice["message"]["content"])
"""
NOTES_WHO = """
    try:
        with open("greeted.txt", "w") as note:
            note.write(os.environ.get("WHO", "ann"))
    except OSError:
        raise SystemExit("I could not save whom I greeted.")
"""


def test_it_fails_on_a_new_prompt_tool_model_or_intent(project, shop):
    shop.script = lambda request: say("Hello, and welcome to the shop.")
    project.write("tripup.toml", "[intent]\nmax_writes = 1\n")
    assert project.tripup("gate", "--risk", "low", "--", *project.agent(AGENT)).code == 0
    project.write("tripup.toml", "# only a comment is new\n[intent]\nmax-writes=1\n")
    assert project.tripup("gate", "--check", "--model", "replay").code == 0

    def stale(*options, **env):
        ran = project.tripup("gate", "--check", *options, env=env)
        assert (ran.code, "run phases 1, 2 again" in ran.out) == (1, True), ran
        return ran.out

    assert "the prompt changed" in stale(PROMPT="Be curt.")
    assert "parameters of look changed" in stale(TOOL="Deletes.")
    assert "was m-1 and is now m-2" in stale(MODEL="m-2")
    assert "not in the recording" in stale("--model", "replay", PROMPT="Be brief.")
    shop.script = lambda request: replace(say("Hello, and welcome to the shop."), model="m-1-june")
    assert "is now m-1-june" in stale("--refresh-model")
    project.agent(AGENT.replace("timeout=5", "timeout=6"))
    assert "the agent's code changed in agent.py" in stale()
    project.write("tripup.toml", "[intent]\nmax_writes = 2\n")
    assert "the intent changed" in stale()


def test_phases_that_are_run_one_at_a_time_add_up_and_a_changed_write_fails(project, shop):
    shop.script = lambda request: say("Hello, and welcome to the shop.")
    agent = project.agent(AGENT + NOTES_WHO)

    def gate(*options, **env):
        ran = project.tripup("gate", "--risk", "low", *options, "--", *agent, env=env)
        return ran.code, ran.out

    code, out = gate("--phase", "2")
    assert code == 0 and "only phase 2 was asked for" in out
    code, out = gate("--check")
    assert code == 1 and "run phase 1 again" in out
    assert gate("--phase", "1")[0] == gate("--check")[0] == 0
    if not detect().no_overlay:
        assert "a write is not approved: the file greeted.txt" in gate("--check", WHO="bob")[1]
        assert gate("--phase", "2", WHO="bob")[0] == 1


@pytest.mark.parametrize(
    "words",
    [
        ["--fail-on", "none"],
        ["--check", "--record"],
        ["--check", "--html", "a.html"],
        ["--check", "--phase", "1"],
        ["--risk", "low", "--phase", "4"],
    ],
)
def test_options_that_would_mislead_are_refused(project, monkeypatch, capsys, words):
    monkeypatch.chdir(project.folder)
    assert main(["gate", *words, "--", "true"]) == 2
    assert capsys.readouterr().err.startswith("tripup: --")


def test_several_agents_have_a_third_phase(project, team_shop):
    ran = project.tripup("gate", "--plan", "--", *system("bare_team"))
    third, fourth = ran.out.partition("phase 3, interference between agents")[2].split("phase 4, compound failures")
    assert "handoff-corrupted,on=handoff:triage/billing" in third
    assert " + " in fourth
    assert not (project.folder / "tripup-gate.json").exists()
