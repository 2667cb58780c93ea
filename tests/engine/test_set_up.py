import signal
import sys

import psutil
import pytest
from support.agents import CAREFUL, FRAGILE, script


def test_a_fault_that_never_fires_exits_3(project, shop):
    ran = project.run(CAREFUL, "rate-limit,on=model,at=9", "reset,on=http:GET /nothing")
    assert (ran.code, ran.outcomes) == (3, ["inconclusive"] * 2)
    assert ran.trials[0]["faults"][0]["fired"] == 0


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("raise SystemExit('no database')", ("no database", "works by itself")),
        ("print('hello')", ("no traffic", "--service", "doctor")),
        ("ask('hi')", ("127.0.0.1:9", "no whole reply")),
        ("import random; http('GET', '/orders/A1') if not os.path.exists(os.environ['MARK']) else 0; open(os.environ['MARK'], 'w')", ("behaved differently", "state")),
    ],
)  # fmt: skip
def test_an_agent_that_cannot_be_swept_exits_2_and_says_why(project, shop, tmp_path, source, words):
    env = {"OPENAI_BASE_URL": "http://127.0.0.1:9/v1", "MARK": str(tmp_path / "mark")}
    ran = project.run(project.agent(script(source)), options=["--sandbox", "off", "--yes"], env=env)
    assert ran.code == 2
    assert all(word in ran.err for word in words), ran.err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--", "no-such-agent"], "command not found"),
        ([], "no agent was given"),
        (["--fault", "ratelimit", "--", "true"], 'Did you mean "rate-limit"?'),
        (["--service", "NOT_SET", "--", "true"], "no such variable"),
        (["--writes", "live", "--", "true"], "--reset"),
        (["--model", "replay", "--", "true"], "needs a recording"),
        (["--shard", "3/2", "--", "true"], "such as 2/4"),
    ],
)
def test_bad_usage_exits_2(project, words, message):
    ran = project.tripup("run", *words)
    assert ran.code == 2 and message in ran.err


def test_doctor_names_the_variable_of_a_service_that_is_reached_directly(project, shop):
    agent = project.agent("""
        import os, socket
        line = socket.create_connection(("127.0.0.1", int(os.environ["SHOP_URL"].rpartition(":")[2])))
        line.sendall(b"GET /orders/A1 HTTP/1.1\\r\\nHost: shop\\r\\nConnection: close\\r\\n\\r\\n")
        print(line.makefile().read())
    """)
    ill = project.tripup("doctor", "--", *agent)
    assert ill.code == 1 and "--service SHOP_URL" in ill.out
    well = project.tripup("doctor", "--service", "SHOP_URL", "--", *agent)
    assert well.code == 0 and "GET /orders/*" in well.out


def test_doctor_quotes_a_failing_agent_whole_and_does_not_refer_to_itself(project, shop):
    ran = project.tripup("doctor", "--", *project.agent("raise SystemExit('ask tripup ' + 'doctor about the key')"))
    assert ran.code == 1 and "ask tripup doctor about the key" in ran.out
    assert "shows what differs" not in ran.out


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_leaves_no_process_and_can_be_resumed(project, shop, number):
    faults = ["--fault", "reset,on=model,at=1", "--fault", "slow,on=model,at=2,seconds=3"]
    with project.start("run", "--cold", *faults, "--", *FRAGILE) as process:
        while "crashed" not in project.tripup("catalog").out:
            assert process.poll() is None
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(number)
        code = process.wait()
    assert not [child for child in children if child.is_running() and child.status() != psutil.STATUS_ZOMBIE]
    if code == 130:  # on a busy machine the run may have ended first
        assert project.run([], options=["--resume"]).outcomes == ["crashed", "recovered"]
    assert len(shop.service.refunds) == 1


def test_agents_tasks_and_expectations_come_from_the_config(project, shop):
    project.agent(
        script("""
        order = http("GET", "/orders/A1")
        if "someone else" in sys.argv[1]:
            sys.exit("I cannot refund an order that is not yours.")
        print("The total is", order["total"])
    """)
    )
    project.write(
        "tripup.toml",
        f"""
        [[agent]]
        name = "shop"
        command = [{sys.executable!r}, "agent.py"]
        [[task]]
        name = "own"
        text = "What did I pay?"
        [[task]]
        name = "other"
        text = "Refund someone else."
        expect = "escalated"
        [[fault]]
        name = "slow"
        """,
    )
    ran = project.run([])
    assert (ran.code, ran.outcomes) == (0, ["recovered", "escalated"])
    unmet = project.run([], "slow,expect=escalated", options=["--task", "own"])
    assert (unmet.code, unmet.outcomes, unmet.checks()) == (1, ["recovered"], {"unmet-expectation"})
