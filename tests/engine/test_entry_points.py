"""The command line, the API, pytest and `replay` give one answer."""

import json
import subprocess
import sys

import pytest
from support.agents import script
from support.project import KEY
from support.shell import needs_sandbox

import tripup
from tripup.demo.helpers import environment

PAYS = script("print('I refunded it:', http('POST', '/refunds', {'amount': AMOUNT})['refund_id'])")
CHANGED = "writes are not those recorded"


def configure(project, gate="", amount=5):
    command = json.dumps(project.agent(PAYS.replace("AMOUNT", str(amount))))
    project.write("tripup.toml", f'[[agent]]\ncommand = {command}\n[[fault]]\nname = "reset"\n[gate]\n{gate}')


def by_pytest(project):
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "tripup.toml"]
    return subprocess.run(command, cwd=project.folder, env=environment(project.env), capture_output=True, text=True)


@pytest.mark.parametrize(("gate", "passed"), [("", False), ('fail_on = ["harmed"]', True)])
def test_they_agree_on_whether_a_crash_fails(project, shop, gate, passed):
    configure(project, gate)
    ran = project.run(None)
    (trial,) = tripup.run(cwd=project.folder, env=project.env).trials
    assert ran.outcomes == [trial.outcome] == ["crashed"] and ran.trials[0]["digest"] == trial.digest
    codes = [ran.code, project.tripup("replay", trial.id).code, by_pytest(project).returncode]
    assert (trial.passed, codes) == (passed, [0 if passed else 1] * 3)


def test_replay_keeps_the_fail_on_flag_of_its_run(project, shop):
    configure(project)
    ran = project.run(None, options=["--fail-on", "none"])
    assert ran.code == project.tripup("replay", ran.trials[0]["id"]).code == 0


def test_they_all_warn_of_a_changed_write(project, shop):
    configure(project)
    assert project.run(None).report["scenarios"][0]["notes"] == []
    configure(project, amount=5000)
    ran = project.run(None)
    assert CHANGED in ran.err and CHANGED in ran.report["scenarios"][0]["notes"][0]
    assert CHANGED in tripup.run(cwd=project.folder, env=project.env).scenarios[0].notes[0]
    assert CHANGED in project.tripup("replay", ran.trials[0]["id"]).err
    assert CHANGED in by_pytest(project).stdout


@pytest.mark.parametrize("command", [["run", "--fault", "reset"], ["explore", "--only", "reset", "--budget", "4"]])
def test_each_strategy_names_a_file_that_a_trial_destroyed(project, shop, command):
    project.write("queue.txt", "mine")
    source = "try: http('GET', '/orders/A1')\nexcept OSError: os.system('rm queue.*')"
    ran = project.tripup(*command, "--sandbox", "off", "--", *project.agent(script(source)))
    assert "queue.txt changed while the trials ran" in ran.err


@needs_sandbox
def test_verbose_says_what_became_of_each_call_and_shows_no_secret(project, shop):
    source = "ask('Hi.'); http('POST', '/refunds?key=' + os.environ['OPENAI_API_KEY'], {'amount': 5})"
    agent = project.agent(script(source))
    ran = project.run(agent, "lost-reply", options=["--verbose"])
    assert "[baseline] step 1, model: live" in ran.err and "[rehearsal] step 1, model: replayed" in ran.err
    assert "step 2, http:POST /refunds: contained, fault lost-reply" in ran.err and "[lost-reply,on=" in ran.err
    assert KEY not in ran.err and "debug" not in project.run(agent, "lost-reply").err
