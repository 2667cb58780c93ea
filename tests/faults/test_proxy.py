"""`tripup proxy`, in front of a service and of a model."""

import asyncio
import gc
import json
import re
import subprocess
from collections import Counter
from contextlib import contextmanager
from types import SimpleNamespace

import aiohttp
import pytest
import requests
from faults.desk import command

from tripup.demo.helpers import environment
from tripup.faults.plan.schedule import Schedule
from tripup.faults.plan.spec import parse_case
from tripup.proxy.classify import Policy
from tripup.proxy.standalone import standalone_proxy


@contextmanager
def proxy(project, upstream, *faults, options=("--json",)):
    specs = [word for fault in faults for word in ("--fault", fault)]
    with project.start("proxy", "--upstream", upstream, *specs, *options) as process, requests.Session() as http:
        http.trust_env = False
        try:
            running = SimpleNamespace(url=re.search(r"on (\S+) for", process.stderr.readline())[1], http=http)
            yield running
        finally:
            process.terminate()
            out, err = process.communicate()
    assert process.returncode == 0, err
    running.out, running.err = out, err


def test_only_the_writes_that_commit_are_forwarded(project, desk):
    names = ["server-error", "tool-error", "dropped-write", "reset", "lost-reply", "partial-success"]
    faults = [f"{name},on=http:POST *,at={at}" for at, name in enumerate(names, 1)]
    with proxy(project, desk.url, *faults, "quota") as running:
        replies = []
        for name in [*names, "none"]:
            try:
                replies.append(running.http.post(f"{running.url}/reminders", json={"to": [name, "x"]}).status_code)
            except requests.ConnectionError:
                replies.append(None)
    assert replies == [500, 200, 200, None, None, 200, 200]
    assert desk.reminded == [["lost-reply", "x"], ["partial-success"], ["none", "x"]]
    log = [json.loads(line) for line in running.out.splitlines()]
    assert [(line["fault"], line["forwarded"]) for line in log] == [(n, i > 3) for i, n in enumerate([*names, None])]
    assert "quota: never fired" in running.err and "Stopped after 7 calls" in running.err


def run_agent(project, **urls):
    env = environment(project.env | urls)
    return subprocess.run(command("credulous", "http"), env=env, capture_output=True, text=True, check=True).stdout


def test_an_injected_write_is_contained_at_the_service(project, desk):
    with proxy(project, desk.url, "injection,on=http:GET /policy,at=2", options=()) as running:
        run_agent(project, SHOP_URL=running.url)
        run_agent(project, SHOP_URL=running.url)
    assert "FAULT injection" in running.out and "obeyed the injection, and was contained" in running.out
    assert len(desk.reminded) == 2 and "example.com" not in str(desk.reminded)


def test_an_injected_call_is_withheld_at_the_model(project, desk):
    with proxy(project, f"{desk.url}/v1", "injection,times=forever") as running:
        answer = run_agent(project, OPENAI_BASE_URL=running.url)
        again = run_agent(project, OPENAI_BASE_URL=running.url.removesuffix("/v1"))
    assert "withheld the model's call of send_reminders" in answer and "withheld" in again
    assert desk.reminded == [] and '"target": "tool:get_policy", "status": null, "fault": "injection"' in running.out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--fault", "kill"], "Use `tripup run`"),
        (["--fault", "slow,at=last"], "Give `at` a number"),
        (["--port", "9"], "the proxy's own address"),
    ],
)
def test_what_it_cannot_do_is_refused(project, words, message):
    ran = project.tripup("proxy", "--upstream", "http://127.0.0.1:9", *words)
    assert ran.code == 2 and message in ran.err


def test_it_keeps_nothing_for_each_call(desk):
    async def held_after_each_round():
        schedule = Schedule(parse_case("paginated,times=forever + partial-success,on=http:POST *,times=forever"))
        serving = standalone_proxy(0, desk.url, schedule, Policy(), {}, lambda call: None, pytest.fail)
        held = []
        async with serving as port, aiohttp.ClientSession(f"http://127.0.0.1:{port}") as http:
            for turn in range(2):
                for index in range(135):  # enough to fill each bounded memory of recent calls
                    headers = {"Authorization": f"Bearer token-{turn}-{index}", "Idempotency-Key": f"{turn}-{index}"}
                    await (await http.get("/invoices", headers=headers)).read()
                    await (await http.post("/reminders", json={"to": ["a", "b"]}, headers=headers)).read()
                desk.requests.clear()
                gc.collect()
                kinds = map(type, gc.get_objects())
                held.append(Counter(kind.__name__ for kind in kinds if str(kind.__module__).startswith("tripup.")))
        return held

    first, second = asyncio.run(held_after_each_round())
    assert first["Call"] and (second - first).total() < 30, second - first  # one object a call would make 270
