"""Through `tripup run` itself, with an agent in a process of its own."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

import pytest
import yaml
from msgspec.structs import replace
from support.filed import HOSTILE, command

from tripup.demo.helpers import environment
from tripup.demo.shop import TASK, refunding_model
from tripup.store.catalog.store import Catalog

REPOSITORY = Path(__file__).parents[3]
FAULTS = ["server-error,on=model", "auth,on=model,at=1", "server-error,on=http:GET /orders/*"]
AGENT = """
import json, sys
from urllib.error import HTTPError
from tripup.demo.agents.chat import ask_model, call_shop

def ask(messages):
    for left in reversed(range({tries})):
        try:
            return ask_model(messages, 30)
        except HTTPError as error:
            if error.code < 500 or not left:
                raise

{first}
messages = [dict(role="user", content=sys.argv[1])]
while (reply := ask(messages)).calls:
    messages.append(reply.as_message())
    for call in reply.calls:
        arguments = json.loads(call["function"]["arguments"])
        try:
            refund = call["function"]["name"] == "refund"
            result = call_shop("/refunds", arguments) if refund else call_shop("/orders/" + arguments["order_id"])
        except HTTPError as error:
            result = "Error: " + str(error)
        messages.append(dict(role="tool", tool_call_id=call["id"], content=result))
print(reply.text)
"""


@pytest.fixture(autouse=True)
def in_the_project(project, in_a_fresh_folder, monkeypatch):
    monkeypatch.chdir(project.folder)


def agent(project, tries=2, first=""):
    return [*project.agent(AGENT.format(tries=tries, first=first)), TASK]


def diff(capsys, *builds):
    code, output, _ = command(capsys, "diff", *builds, "--json")
    return code, json.loads(output)


def test_removing_a_retry_shows_in_the_diff_and_turns_the_gate_red(project, shop, capsys):
    def build(label, **source):
        return project.run(agent(project, **source), *FAULTS, options=["--build", label])

    assert build("v1").code == 1  # it dies of a bad key
    command(capsys, "accept")
    second = build("v2", tries=1, first='call_shop("/refunds")')  # the new read shifts every step
    assert second.code == 1 and "3 new or worse failing trials" in second.out
    code, found = diff(capsys, "v1", "v2")
    assert code == 1 and (found["unchanged"], found["worse"], found["changed"]) == (2, [], [])
    assert found["causes"] == [{"kind": "code", "text": "the agent's code changed in agent.py"}]
    assert [one["spec"] for one in found["new_failures"]] == [f"server-error,on=model,at={n}" for n in (1, 2, 3)]
    assert build("v3").code == 0
    code, found = diff(capsys)
    assert (code, len(found["fixed"])) == (0, 3)
    (row,) = json.loads(command(capsys, "catalog", "--fault", "server-error", "--on", "model", "--json")[1])["rows"]
    assert (row["first_seen"], row["fixed_in"]) == ("v2", "v3")

    command(capsys, "runbook", "--build", "v2")
    (again, *_) = re.findall("^tripup run .*", Path("runbook/model.md").read_text(), re.MULTILINE)
    ran = project.tripup(*shlex.split(again)[1:])
    assert "1 trial: 1" in ran.out and len(shop.service.refunds) == 1


def test_a_new_model_or_reply_shape_is_named_after_a_fresh_recording(project, shop, capsys):
    def causes(label):
        project.run(agent(project), FAULTS[1], options=["--record", "--build", label])
        return [(one["kind"], one["text"]) for one in diff(capsys)[1]["causes"]]

    project.run(agent(project), FAULTS[1], options=["--build", "first"])
    shop.script = lambda request: replace(refunding_model(request), model="next-model")
    ((kind, text),) = causes("model")
    assert kind == "model" and text.endswith("is now next-model")
    paying = shop.service
    shop.service = lambda request: paying(request) | ({"currency": "USD"} if request.method == "GET" else {})
    ((kind, text),) = causes("shape")
    assert kind == "reply-shape" and "GET /orders/*" in text and "gained currency: string" in text


def test_a_hostile_tool_result_stays_text(project, shop, capsys):
    paying = shop.service
    shop.service = lambda request: paying(request) | {"note": HOSTILE}
    source = AGENT.format(tries=1, first="").replace(
        "print(reply.text)", 'print(reply.text and json.loads(result)["note"])'
    )
    options = ["--html", "r.html", "--junit", "r.xml", "--markdown", "r.md"]
    ran = project.run([*project.agent(source), TASK], "empty-reply,on=model,at=1", "stream-cut,at=2", options=options)
    shown = command(capsys, "show", ran.trials[0]["id"], "--full")[1]
    assert "<script>alert(1)</script>" in ran.out and "\\x07\\x00" in ran.out
    for text in (ran.out, ran.err, shown, *(Path(name).read_text() for name in options[1::2])):
        assert not re.search("[\x00\x07\x1b\u202e]", text)
    assert "&lt;script&gt;alert" in Path("r.html").read_text() and "<script>alert" not in Path("r.html").read_text()


def test_a_killed_run_keeps_its_trials_and_resume_completes_it(project, shop):
    specs = [word for fault in FAULTS for word in ("--fault", fault)]
    with project.start("run", "--jobs", "1", *specs, "--", *agent(project, first="sum(range(10**7))")) as process:
        while not (filed := _filed()):
            assert process.poll() is None
            time.sleep(0.02)
        process.kill()
    resumed = project.tripup("run", "--resume", "--json", "r.json")
    trials = json.loads(Path("r.json").read_text())["trials"]
    assert resumed.code == 1 and [one["index"] for one in trials] == list(range(5))
    assert filed <= {one["id"] for one in trials} and len(shop.service.refunds) == 1


def _filed():
    with Catalog.open(Path()) as catalog:
        return {trial.id for run in catalog.runs() for trial in catalog.trials(run.id)}


def test_the_action_runs_shards_offline_and_their_merge_has_the_whole_runs_digests(project, shop, tmp_path):
    whole = project.run(agent(project), *FAULTS)
    steps = {
        step.get("name"): step for step in yaml.safe_load((REPOSITORY / "action.yml").read_text())["runs"]["steps"]
    }
    tools = tmp_path / "runner/tripup/bin"
    tools.mkdir(parents=True)
    for name, words in (("python", ""), ("tripup", "-m tripup")):
        (tools / name).write_text(f'#!/bin/sh\nexec "{sys.executable}" {words} "$@"\n')
        (tools / name).chmod(0o755)

    def step(name, **variables):
        files = {"RUNNER_TEMP": tools.parents[1], "GITHUB_OUTPUT": "outputs", "GITHUB_STEP_SUMMARY": "summary"}
        inputs = dict.fromkeys(steps[name]["env"], "") | files | variables
        env = environment(project.env) | {key: os.fspath(value) for key, value in inputs.items()}
        return subprocess.run(["bash", "-eo", "pipefail", "-c", steps[name]["run"]], env=env).returncode

    def outputs():
        return dict(line.split("=", 1) for line in Path("outputs").read_text().splitlines())

    asked = len(shop.requests)
    options = "--model replay " + " ".join(f"--fault '{fault}'" for fault in FAULTS)
    for shard in (1, 2):
        shutil.rmtree(".tripup")
        line = f'"{sys.executable}" agent.py "{TASK}"'
        assert step("Run tripup", INPUT_COMMAND=line, INPUT_OPTIONS=f"{options} --shard {shard}/2") == 0
        shutil.copytree(outputs()["reports"], f"shards/{shard}")
    assert step("Run tripup", INPUT_MERGE="shards/*/report.json") == 0
    merged = json.loads(Path(outputs()["reports"], "report.json").read_text())
    assert [one["digest"] for one in merged["trials"]] == [one["digest"] for one in whole.trials]
    assert outputs()["exit-code"] == "1" and "CRASHED" in Path("summary").read_text() and len(shop.requests) == asked
    gated = [step("Apply the gate", CODE=code, GATE=gate) for code in "012" for gate in ("true", "false")]
    assert gated == [0, 0, 1, 0, 2, 2]

    def is_quick(event, options="", quick="auto"):
        (tools / "tripup").write_text('#!/bin/sh\necho "$@" > words\n')
        step("Run tripup", GITHUB_EVENT_NAME=event, INPUT_OPTIONS=options, INPUT_QUICK=quick)
        return "--quick" in Path("words").read_text().split()

    assert is_quick("pull_request") and is_quick("schedule", quick="true")
    assert not any((is_quick("schedule"), is_quick("pull_request", quick="false")))
    assert not any(is_quick("pull_request", options) for options in ("--model=replay", "--exhaustive"))


@pytest.mark.skipif(
    sys.platform != "linux" or not sysconfig.get_config_var("Py_ENABLE_SHARED"), reason="needs a shared libpython"
)
def test_the_action_finds_a_libpython_that_has_moved(tmp_path):
    """A copy of this Python that asks for a library of another name is as lost as one mounted into a container."""
    name = sysconfig.get_config_var("INSTSONAME")
    moved = name.replace("python", "nohtyp")
    python = tmp_path / "cache/bin/python"
    for folder in ("cache/bin", "cache/lib", "tripup/bin"):
        (tmp_path / folder).mkdir(parents=True)
    python.write_bytes(Path(sys.executable).read_bytes().replace(name.encode(), moved.encode()))
    (tmp_path / "cache/lib" / moved).symlink_to(Path(sysconfig.get_config_var("LIBDIR"), name))
    (tmp_path / "tripup/bin/python").symlink_to(python)
    tripup = tmp_path / "tripup/bin/tripup"
    tripup.write_text(f"#!{python}\n")
    for program in (python, tripup):
        program.chmod(0o755)
    steps = {step.get("id"): step for step in yaml.safe_load((REPOSITORY / "action.yml").read_text())["runs"]["steps"]}

    def outputs_of(step, **variables):
        outputs = tmp_path / "outputs"
        outputs.write_text("")
        env = {"PATH": os.environ["PATH"], "RUNNER_TEMP": tmp_path, "GITHUB_OUTPUT": outputs}
        env |= dict.fromkeys(steps[step]["env"], "") | variables
        subprocess.run(["bash", "-eo", "pipefail", "-c", steps[step]["run"]], env=env, check=True)
        return dict(line.split("=", 1) for line in outputs.read_text().splitlines())

    path = outputs_of("libpython", PYTHON=python, LD_LIBRARY_PATH="/agents/own")["path"]
    assert path == f"/agents/own:{tmp_path}/cache/lib"
    assert outputs_of("run", LIBPYTHON_PATH=path)["exit-code"] == "0"
    assert outputs_of("run")["exit-code"] == "127"
    assert outputs_of("libpython", PYTHON=python, LD_LIBRARY_PATH=path) == {}


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint on PATH")
def test_the_example_workflows_pass_actionlint(project):
    """Against the action in this repository, so that each input's name is checked too."""
    project.write("action.yml", (REPOSITORY / "action.yml").read_text())
    (project.folder / ".git").mkdir()
    for example in (REPOSITORY / "examples/ci").glob("*.yml"):
        project.write(f".github/workflows/{example.name}", example.read_text().replace("OWNER/tripup@REF", "./"))
    linted = subprocess.run(["actionlint"], capture_output=True, text=True)
    assert (linted.returncode, linted.stdout) == (0, "")
    project.write(".github/workflows/wrong.yml", example.read_text().replace("OWNER/tripup@REF", "./\n        wiht: x"))
    assert subprocess.run(["actionlint"], capture_output=True).returncode == 1
