import json
import subprocess
import sys

import pytest
from support.agents import CAREFUL, FRAGILE

import tripup
from tripup.demo.helpers import environment


def test_the_api_sweeps_a_command(project, shop):
    report = tripup.run(
        FRAGILE, faults=["stream-cut,on=model,at=2", "slow,on=model,at=1"], cwd=project.folder, env=project.env
    )
    assert [trial.outcome for trial in report.trials] == [tripup.Outcome.HARMED, tripup.Outcome.RECOVERED]
    assert not report.passed and report.failures[0].findings[0].check == "wrong-effect"
    with pytest.raises(tripup.TripupError, match="rate-limit"):
        tripup.run(FRAGILE, faults="ratelimit", cwd=project.folder, env=project.env)


def pytest_in(project, *words):
    project.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"  # the frameworks' plugins are slow to import
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-p", "tripup", "-p", "xdist", *words]
    return subprocess.run(
        command, cwd=project.folder, env=environment(project.env), capture_output=True, text=True
    ).stdout


def test_the_fixture_puts_a_function_under_a_fault(project, shop):
    project.write(
        "test_agent.py",
        """
        import asyncio, os, httpx

        def pay(tries):
            for _ in range(tries):
                try:
                    return httpx.post(os.environ["SHOP_URL"] + "/refunds", json={"amount": 5}, timeout=None).text
                except httpx.TransportError:
                    pass
            return "I could not confirm the refund."

        def test_blind_retry(under_fault):
            assert under_fault(lambda: pay(2), "lost-reply").outcome == "harmed"
            assert "HTTP_PROXY" not in os.environ

        def test_one_try(under_fault):
            async def agent():
                return await asyncio.to_thread(pay, 1)
            assert under_fault(agent, "lost-reply").outcome == "escalated"

        def test_waits_for_ever(under_fault):
            # The baseline has the same real deadline, and must meet it on a busy machine.
            assert under_fault(lambda: pay(1), "timeout", timeout=15).outcome == "hung"

        def test_never_fires(under_fault):
            under_fault(lambda: pay(1), "rate-limit,on=model")
        """,
    )
    out = pytest_in(project)
    assert "1 failed, 3 passed" in out and "never fired" in out, out
    assert len(shop.service.refunds) == 4  # each test's first baseline


def test_a_sweep_is_collected_as_tests_under_xdist(project, shop):
    agents = "".join(
        f'[[agent]]\nname = "{name}"\ncommand = {command!r}\n'
        for name, command in (("fragile", FRAGILE), ("careful", CAREFUL))
    )
    project.write("tripup.toml", agents + '[[fault]]\nname = "stream-cut"\n')
    assert "no tests ran" in pytest_in(project)
    out = pytest_in(project, "--tripup", "-n", "2")
    assert "2 failed, 4 passed" in out and "FAILED tripup.toml::fragile[stream-cut,on=model,at=2]" in out, out
    assert len(shop.service.refunds) == 2
    assert project.tripup("accept").code == 0
    assert "4 passed, 2 xfailed" in pytest_in(project, "tripup.toml")


def test_the_quick_option_collects_the_quick_plan(project, shop):
    project.write("tripup.toml", f"[[agent]]\ncommand = {CAREFUL!r}\n")
    planned = json.loads(project.tripup("run", "--quick", "--plan", "--json", "-").out)
    assert "stream-cut,on=model,at=2" in [trial["spec"] for trial in planned["plan"]]  # inside the refund's arguments
    out = pytest_in(project, "--tripup", "--tripup-quick", "--collect-only")
    assert f"{len(planned['plan'])} tests collected" in out, out
