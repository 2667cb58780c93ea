"""A proxy that stands in front of one dependency for as long as it is left running, with no baseline and no verdict."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from typing import Any

from aiohttp import web

from tripup.core.calls import Call
from tripup.faults.plan.schedule import Schedule
from tripup.proxy.classify import Policy
from tripup.proxy.gateway import Gateway, Network
from tripup.proxy.ledger import Ledger
from tripup.proxy.listener import Handler
from tripup.proxy.resolvers import PassThrough
from tripup.proxy.routes import Route, Routes
from tripup.proxy.session import Session
from tripup.proxy.session_parts import SessionListener
from tripup.proxy.upstream import Upstream
from tripup.sandbox.process.clock import AgentClock
from tripup.store.recording.secrets import Secrets

UPSTREAM = "--upstream"
_MOST_SECRETS = 256  # every caller may bring its own token


class _NoLedger(Ledger):
    """Keeps no write, since the proxy may run for months."""

    def commit(self, call: Call, arguments: Any, scope: str = "", key: str = "", idempotent: bool = False) -> None:
        call.committed = True


class _Log(SessionListener):
    """Hands each call and each warning to the command."""

    def __init__(self, log: Callable[[Call], None], warn: Callable[[str], None]) -> None:
        self._log = log
        self._warn = warn

    def call_ended(self, call: Call) -> None:
        self._log(call)

    def harness_failed(self, why: str) -> None:
        self._warn(why)


class _Gateway(Gateway):
    """Puts the upstream's own path, such as /v1, in front of a request that lacks it."""

    def _handler_for(self, service: Route) -> Handler:
        base = service.rest.rstrip("/")

        def handle(request: web.BaseRequest, _: str) -> Awaitable[web.StreamResponse]:
            path = request.rel_url.raw_path_qs
            has_base = f"{path.partition('?')[0]}/".startswith(f"{base}/")
            if not has_base:
                if request.rel_url.raw_path == "/":
                    path = path[1:]
                path = base + path
            return self._serve(request, service.origin, path, rerouted=True)

        return handle


@asynccontextmanager
async def standalone_proxy(
    port: int,
    upstream_url: str,
    schedule: Schedule,
    policy: Policy,
    environment: Mapping[str, str],
    log: Callable[[Call], None],
    warn: Callable[[str], None],
) -> AsyncIterator[int]:
    """Runs the proxy inside the block, and yields the port that it listens on."""
    clock = AgentClock(fast=False)
    session = Session(PassThrough(), clock, schedule, _NoLedger(), policy, most_calls=None, listener=_Log(log, warn))
    routes = Routes({UPSTREAM: upstream_url}, [UPSTREAM])
    async with Upstream(environment) as upstream:
        network = Network(routes, upstream, Secrets(environment, _MOST_SECRETS))
        with clock.running():
            async with _Gateway(session, network, (port,)) as gateway:
                yield gateway.ports[0]
