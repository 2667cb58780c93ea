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
CHANGED = "1 changed write in the baseline"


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


def test_they_all_fail_on_a_changed_write(project, shop):
    configure(project, "fail_on = []")
    assert project.run(None).code == 0
    configure(project, "fail_on = []", amount=5000)
    ran = project.run(None)
    assert ran.code == 1 and CHANGED in ran.out
    report = tripup.run(cwd=project.folder, env=project.env)
    assert not report.passed and not report.failures
    assert [change.now for change in report.changed_writes] == ["amount = 5000"]
    replayed = project.tripup("replay", ran.trials[0]["id"])
    assert replayed.code == 1 and CHANGED in replayed.out
    tested = by_pytest(project).stdout
    assert CHANGED in tested and "1 failed, 1 passed" in tested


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
