"""A new seam is one class and a place in the registry."""

import asyncio

import aiohttp
from faults.desk import Desk

from tripup.core import registry
from tripup.core.calls import Call, Seam
from tripup.core.values import canonical
from tripup.faults.plan.schedule import Schedule
from tripup.faults.plan.spec import parse_case
from tripup.proxy.classify import Policy
from tripup.proxy.exchange import Exchange
from tripup.proxy.gateway import Gateway, Network
from tripup.proxy.http_codec import HttpCodec
from tripup.proxy.ledger import Ledger
from tripup.proxy.resolvers import PassThrough
from tripup.proxy.routes import Routes
from tripup.proxy.seam import SeamHandler
from tripup.proxy.seam_registry import SEAMS
from tripup.proxy.session import Session
from tripup.proxy.upstream import Upstream
from tripup.sandbox.process.clock import AgentClock
from tripup.store.recording.secrets import Secrets

registry.load_all()


class ActionSeam(SeamHandler):
    """A protocol that names its tool in a header, which the HTTP seam would not see."""

    def claims(self, request):
        return "x-action" in request.relay.headers

    async def answer(self, request):
        relay = request.relay
        target = f"tool:{relay.headers['x-action']}"
        call = Call(0, Seam.HTTP, target, origin=relay.origin, arguments=request.body, write=True)
        exchange = Exchange(call, target, (target, canonical(request.body)), HttpCodec(self.secrets), relay.forward)
        return await self.serve(relay, exchange)


def test_a_registered_seam_has_its_calls_entered_faulted_and_committed():
    clock = AgentClock(fast=False)
    session = Session(PassThrough(), clock, Schedule(parse_case("rate-limit,on=tool:remind")), Ledger(), Policy())

    async def post(client, port, to, headers):
        async with client.post(f"http://127.0.0.1:{port}/reminders", json={"to": [to]}, headers=headers) as reply:
            return reply.status

    async def play():
        async with Upstream({}) as upstream, aiohttp.ClientSession() as client:
            network = Network(Routes({"DESK_URL": desk.url}, ["DESK_URL"]), upstream, Secrets())
            with clock.running():
                async with Gateway(session, network, seams=(ActionSeam, *SEAMS)) as gateway:
                    (port,) = gateway.ports
                    assert await post(client, port, "ada", {}) == 200
                    assert await post(client, port, "ben", {"x-action": "remind"}) == 429
                    assert await post(client, port, "chi", {"x-action": "remind"}) == 200
            assert upstream.calls == 2

    with Desk() as desk:
        asyncio.run(play())
    calls = [(call.target, call.fault, call.committed) for call in session.calls]
    assert calls == [
        ("http:POST /reminders", "", True),
        ("tool:remind", "rate-limit", False),
        ("tool:remind", "", True),
    ]
    assert desk.reminded == [["ada"], ["chi"]]
