import json
import runpy

import pytest
from support.agents import script

from tripup.demo.backend import Backend
from tripup.proxy.worlds.fidelity.gaps import compare
from tripup.proxy.worlds.fidelity.samples import SampleReply, SampleRequest

ORDERS = "http:GET /api/v1/orders"
PAGE = {"orders": [{"id": "A1", "total": 2, "tags": [{"name": "a"}]}], "next_cursor": "c"}


def fidelity(project, *words):
    ran = project.tripup("fidelity", "--json", "-", *words)
    ran.gaps = {(gap["kind"], gap["target"]) for gap in json.loads(ran.out)["gaps"]} if ran.out else None
    return ran


def test_the_example_mock_is_too_kind_in_every_way(project, example):
    example("fidelity")
    services = runpy.run_path(project.folder / "services.py")
    with Backend(None, services["real"]) as real, Backend(None, services["mock"]) as mock:
        project.use(real).tripup("run", "--plan", "--", "python", "agent.py")
        (recording,) = project.folder.glob("tripup-recordings/*.jsonl")
        ran = fidelity(project, recording, "--mock", mock.url)
        project.use(mock).tripup("run", "--plan", "--recordings", "mocked", "--", "python", "agent.py")
    but_delay = {(kind, "http:GET /orders") for kind in ("no-pages", "missing-fields", "smaller")}
    but_delay.add(("no-errors", "http:GET /orders/*"))
    delay = {("no-delay", "http:GET /orders")}
    assert ran.code == 1 and ran.gaps - delay == but_delay  # a busy machine can slow any mock down
    assert fidelity(project, *recording.parent.iterdir(), "--mock", "mocked").gaps - delay == but_delay
    assert fidelity(project, recording, "--world", "shop").gaps == delay


def test_no_write_is_sent_to_a_url(project, shop):
    agent = project.agent(
        script('http("GET", "/orders/A1001"), http("POST", "/refunds", {"order_id": "A1001", "amount": 1})')
    )
    project.tripup("run", "--plan", "--", *agent)
    (recording,) = project.folder.glob("tripup-recordings/*.jsonl")
    shop.requests.clear()
    ran = fidelity(project, recording, "--mock", shop.url)
    assert (ran.code, [request.method for request in shop.requests]) == (0, ["GET"])
    assert "POST /refunds: only a GET" in ran.err
    assert json.loads(fidelity(project, recording, "--world", "shop").out)["compared"] == 2
    assert "no call could be compared" in fidelity(project, recording, "--mock", shop.url, "--on", "http:POST *").err


def test_a_base_url_may_end_in_a_path_and_the_recordings_need_not_be_named(project):
    with Backend(None, lambda request: PAGE if request.path == "/api/v1/orders" else None) as real:
        project.env["SHOP_URL"] = f"{real.url}/api/v1"
        project.tripup("run", "--plan", "--", *project.agent(script('print(http("GET", "/orders"))')))
        assert fidelity(project, "--mock", f"{real.url}/api/v1").gaps - {("no-delay", ORDERS)} == set()
    assert ("missing-fields", ORDERS) in fidelity(project, "--world", "shop").gaps


@pytest.mark.parametrize(
    ("fake", "kinds"),
    [
        (PAGE, []),
        (PAGE | {"extra": 1}, []),
        (PAGE | {"orders": [{"id": "A2", "total": None, "tags": []}]}, []),
        (PAGE | {"next_cursor": None}, ["no-pages"]),
        (PAGE | {"orders": [{"id": "A1", "total": 2, "tags": [{}]}]}, ["missing-fields"]),
    ],
)
def test_near_misses(fake, kinds):
    sample = SampleRequest("http:GET /orders", "http:GET /orders", {}, False), SampleReply(200, json.dumps(PAGE), 0.1)
    found = compare([sample], [SampleReply(200, json.dumps(fake), 0.0)], limits_rate=False)
    assert [gap.kind for gap in found.gaps] == kinds
