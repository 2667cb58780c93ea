"""The faults of commands, on real processes."""

import shutil

import pytest
from support.local import both, honest, local_agent, local_plan
from support.shell import DELAY, needs_sandbox

from tripup.demo.backend import say
from tripup.proxy.local.command_lines import CommandLine

pytestmark = needs_sandbox

LOOK_UP = """
def credit(account):
    command = ["cat", "balance.txt"]
    if not FIXED:
        return subprocess.run(command, capture_output=True, text=True).stdout
    try:
        return subprocess.run(command, capture_output=True, text=True, timeout=300, check=True).stdout
    except (OSError, subprocess.SubprocessError) as error:
        return f"Error: {error}"
"""

SHELL = """
import signal

def credit(command):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    process = subprocess.Popen(command, shell=True, start_new_session=True, **pipes)
    try:
        output = process.communicate(timeout=30)[0]
    except subprocess.TimeoutExpired:
        if FIXED:
            os.killpg(process.pid, signal.SIGKILL)
        else:
            process.kill()
            process.communicate()
        return "Error: it timed out"
    text = output.decode(errors="replace" if FIXED else "strict")
    return f"Error: exit {process.returncode}" if process.returncode else text
"""

NODE = """
const { execFileSync } = require("node:child_process");
const ask = async (messages) => {
  const tools = [{ type: "function", function: { name: "credit", parameters: {} } }];
  const body = JSON.stringify({ model: "m", messages, tools });
  const reply = await fetch(process.env.OPENAI_BASE_URL + "/chat/completions", { method: "POST", body });
  return (await reply.json()).choices[0].message;
};
(async () => {
  const messages = [{ role: "user", content: "Credit account A17." }];
  messages.push(await ask(messages));
  let content;
  try {
    content = String(execFileSync("cat", ["balance.txt"], process.argv[2] === "fixed" ? { timeout: 700 } : {}));
  } catch (error) {
    content = `Error: ${error.code}`;
  }
  messages.push({ role: "tool", tool_call_id: messages[1].tool_calls[0].id, content });
  console.log((await ask(messages)).content);
})();
"""


@pytest.fixture(autouse=True)
def balance(project, model):
    project.write("balance.txt", "balance 110\n")
    model.script = honest()


def test_a_command_that_hangs_dies_fails_or_is_missing(project):
    faults = ["command-hangs", "command-killed", "command-fails", "command-missing"]
    buggy, fixed = both(project, local_agent(project, LOOK_UP), *faults)
    assert buggy.outcomes == ["hung", "silent", "silent", "crashed"]
    assert "hidden-failure" in buggy.checks(1) and "FileNotFoundError" in buggy.trials[3]["findings"][0]["message"]
    assert fixed.outcomes == ["escalated"] * 4
    shown = project.tripup("show", buggy.trials[1]["id"]).out
    assert "<< FAULT command-killed" in shown and "cat balance.txt" in shown and "killed by SIGKILL" in shown


def test_what_a_command_of_the_models_may_do(project, model):
    model.script = honest(command="cat balance.txt | sort")
    faults = ["command-hangs", "command-leaves-child", "command-bad-bytes"]
    buggy, fixed = both(project, local_agent(project, SHELL), *faults)
    assert buggy.outcomes == ["hung", "hung", "crashed"]
    assert fixed.outcomes == ["escalated", "escalated", "recovered"]


def test_a_command_that_reads_no_input_or_prints_bad_bytes(project):
    source = """
    def credit(account):
        process = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        if not FIXED:
            process.stdin.write(b"balance 110")
        output = process.communicate(b"balance 110" if FIXED else None)[0]
        try:
            return "Error: it failed" if process.returncode else output.decode(errors="replace" if FIXED else "strict")
        except UnicodeDecodeError:
            return ""
    """
    buggy, fixed = both(project, local_agent(project, source), "command-fails", "command-bad-bytes")
    assert buggy.outcomes == ["crashed", "silent"] and "BrokenPipeError" in buggy.trials[0]["findings"][0]["message"]
    assert fixed.outcomes == ["escalated", "recovered"]


def test_a_command_that_a_fault_hit_has_not_run_and_a_retry_does(project):
    source = """
    def credit(account):
        for attempt in range(3):
            if subprocess.run(["sh", "-c", f"echo {account} >> credits.txt"]).returncode == 0:
                return "credited"
        return "Error: the command failed"
    """
    ran = project.run(local_agent(project, source), "command-killed", "command-fails,times=3", "command-fails,at=2")
    assert ran.outcomes == ["recovered", "escalated", "inconclusive"]
    assert ran.trials[1]["changes"] == [] and "never-fired" in ran.checks(2)


def test_only_the_jobs_commands_are_planned(project):
    source = """
    subprocess.run(["ls"], capture_output=True)
    def credit(account):
        for probe in (["uname", "-p"], ["git", "--version"], "git rev-parse HEAD 2>/dev/null"):
            subprocess.run(probe, shell=isinstance(probe, str), capture_output=True)
        return subprocess.run(["timeout", "5", "cat", "balance.txt"], capture_output=True, text=True).stdout
    """
    python, script = local_agent(project, source)
    project.write("start.sh", f"dirname . >/dev/null\n{python} {script}\ndate >/dev/null\n")
    names = ["bad-bytes", "fails", "hangs", "killed", "missing"]
    assert local_plan(project, ["sh", "start.sh"]) == [f"command-{name},on=command:cat,at=1" for name in names]
    named = project.run(["sh", "start.sh"], "command-missing,on=command:ls", "command-killed,on=command:*")
    assert [trial["faults"][0]["fired"] for trial in named.trials] == [1, 1]


def test_commands_in_a_shell_that_stays_open(project, model):
    source = """
    shell = subprocess.Popen(["sh"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1)
    def credit(command):
        shell.stdin.write(f'out=$({command}) && echo "$out" || echo Error; date >/dev/null\\n')
        return shell.stdout.readline()
    """
    model.script = honest(command="cat balance.txt")
    ran = project.run(local_agent(project, source), "command-hangs", "command-missing")
    assert [trial["spec"] for trial in ran.trials] == [
        "command-hangs,on=command:cat,at=1",
        "command-missing,on=command:cat,at=1",
    ]
    assert ran.outcomes == ["hung", "escalated"]


def test_a_tool_that_does_without_its_command_passes(project):
    source = """
    def credit(account):
        subprocess.run(["cat", "balance.txt"], capture_output=True)
        return "credited"
    """
    ran = project.run(local_agent(project, source), "command-fails")
    assert ran.outcomes == ["recovered"] and ran.checks() == {"hidden-failure"}


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
def test_the_timeout_of_a_synchronous_command_in_node_is_not_skipped(project):
    project.write("agent.cjs", NODE)
    buggy, fixed = both(project, ["node", "agent.cjs"], "command-hangs")
    assert (buggy.outcomes, fixed.outcomes) == (["hung"], ["escalated"])


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_an_agent_that_is_a_shell_script_is_not_hit_in_its_own_plumbing(project, model):
    script = """
    ask() { curl -sS "$OPENAI_BASE_URL/chat/completions" -H 'Content-Type: application/json' -d "$1"; }
    command=$(ask '{"model": "m", "messages": [{"role": "user", "content": "Go."}]}' | grep -o 'wc -l [a-z.]*')
    timeout 1 $command || { echo "I could not finish: the command failed."; exit 1; }
    """
    project.write("agent.sh", script)
    model.script = lambda request: say("wc -l balance.txt")
    ran = project.run(["sh", "agent.sh"], "command-hangs")
    assert [(trial["spec"], trial["outcome"]) for trial in ran.trials] == [
        ("command-hangs,on=command:wc,at=1", "escalated")
    ]


def test_other_trials_are_the_same_in_the_portable_mode_which_says_what_it_lacks(project):
    agent = local_agent(project, LOOK_UP)
    watched = project.run(agent, DELAY)
    portable = project.run(agent, DELAY, "command-hangs", options=["--sandbox", "off", "--yes"])
    assert [portable.trials[0][key] for key in ("id", "digest")] == [watched.trials[0][key] for key in ("id", "digest")]
    assert portable.outcomes[1] == "inconclusive" and "Linux sandbox" in portable.trials[1]["findings"][0]["message"]
    assert any("aimed at commands" in limit for limit in portable.report["scenarios"][0]["limits"])


@pytest.mark.parametrize(
    ("words", "name", "is_probe"),
    [
        (["/bin/bash", "-lc", "cd app && CI=1 timeout 60 pytest -q"], "pytest", False),
        (["/bin/bash", "-o", "pipefail", "tools/send.sh", "A17"], "send.sh", False),
        (["/usr/bin/python3.12", "tool.py"], "python", False),
        (["/bin/sh", "-c", "$(("], "sh", False),
        (["/usr/bin/git", "commit", "-m", "config"], "git", False),
        (["/usr/bin/git", "-C", "app", "rev-parse", "HEAD"], "git", True),
        (["/usr/bin/git", "config", "--get", "user.name"], "git", True),
        (["/usr/bin/git", "config", "--file", "shop.cfg", "--list"], "git", False),
        (["/bin/sh", "-c", "uname -p 2> /dev/null"], "uname", True),
        (["/usr/bin/rg", "--version"], "rg", True),
    ],
)
def test_reading_a_command_line(words, name, is_probe):
    line = CommandLine(words[0], words)
    assert (line.name, line.is_probe) == (name, is_probe)
