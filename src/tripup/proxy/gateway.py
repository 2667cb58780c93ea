"""The ports of one run of an agent. Each request that arrives is handed to its seam."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self
from urllib.parse import unquote

from aiohttp import web

from tripup.core.limits import MAX_JSON_DEPTH
from tripup.core.values import TooDeep
from tripup.proxy.bodies import read_body
from tripup.proxy.certificates import Authority
from tripup.proxy.connections import Access, Connections
from tripup.proxy.listener import Handler, Listener, Tunnels
from tripup.proxy.mcp.config_file import VIA
from tripup.proxy.passthrough import relay_websocket
from tripup.proxy.provider_apis import is_provider
from tripup.proxy.relay import Relay, TooLarge
from tripup.proxy.responses_socket import ResponsesSocket, is_responses_socket
from tripup.proxy.routes import Route, Routes
from tripup.proxy.seam import AgentRequest, OriginalEnvironment, SeamContext, SeamHandler
from tripup.proxy.seam_registry import SEAMS
from tripup.proxy.session import Session
from tripup.proxy.upstream import Upstream
from tripup.sandbox.supervisor import Supervisor
from tripup.store.recording.secrets import Secrets


@dataclass
class Network:
    """What all the runs of one agent share."""

    routes: Routes
    upstream: Upstream
    secrets: Secrets
    authority: Authority | None = None  # without one, only the services' own ports are served


class Gateway:
    """Listens for one run inside `async with`: on a port for the forward proxy, and on one for each service."""

    def __init__(
        self,
        session: Session,
        network: Network,
        service_ports: tuple[int, ...] = (),
        seams: Sequence[type[SeamHandler]] = SEAMS,
    ) -> None:
        """With no `service_ports`, each service gets any free one."""
        self.session = session
        self.network = network
        self._service_ports = service_ports or (0,) * len(network.routes.services)
        context = SeamContext(session, network.secrets, self._original_environment)
        self._seams = [seam(context) for seam in seams]
        self._listeners: list[Listener] = []
        self._services: dict[str, Route] = {}  # by the origin that stands in for each
        self._connections: Connections | None = None
        if network.authority:
            self._connections = Connections(session, network.upstream, network.secrets, network.authority)

    async def __aenter__(self) -> Self:
        routes = self.network.routes
        clock = self.session.clock
        if self._connections:
            self._listeners.append(Listener(self._handle, clock, Tunnels(self._connections, routes.admits)))
        for service, port in zip(routes.services, self._service_ports, strict=True):
            listener = Listener(self._handler_for(service), clock, None, port)
            self._listeners.append(listener)
            self._services[f"http://127.0.0.1:{listener.port}"] = service
        return self

    async def __aexit__(self, error: type[BaseException] | None, *_: object) -> None:
        if self._connections:
            self._connections.note_run_ended()
        for listener in self._listeners:
            if error is None:
                await listener.drain()
            await listener.close()
        if self._connections:
            self._connections.close()
        await self.session.finish(patient=error is None)

    def guard(self, supervisor: Supervisor, access: Access | None) -> None:
        """Decides the connections that the sandbox stops. With no `access`, the run may reach anything."""
        assert self._connections
        self._connections.restrict_to(access)
        if access and access.local:
            access.local.start(self.session, self.network.secrets, supervisor, self.variables["TRIPUP_URL"])
        supervisor.open_ports.update(self.ports)
        supervisor.decide = partial(self._connections.decide, proxy_port=self.ports[0])

    @property
    def ports(self) -> tuple[int, ...]:
        """The forward proxy's port, if there is one, and then each service's."""
        return tuple(listener.port for listener in self._listeners)

    @property
    def variables(self) -> dict[str, str]:
        """The environment variables that lead an agent to this gateway."""
        assert self.network.authority
        return self.network.routes.variables(self.ports, self.network.authority.bundle)

    def _handler_for(self, service: Route) -> Handler:
        """Returns the handler of a service's own port."""

        async def handle(request: web.BaseRequest, tunnel: str) -> web.StreamResponse:
            _, path = _origin_and_path(request)
            return await self._serve(request, service.origin, path, rerouted=True)

        return handle

    async def _handle(self, request: web.BaseRequest, tunnel: str) -> web.StreamResponse:
        """Finds where a request to the forward proxy's port is bound, and serves it."""
        routes = self.network.routes
        origin, path = _origin_and_path(request)
        origin = tunnel or origin
        found = routes.find(path)  # by whatever way it came, so that it counts once
        if found:
            model, rest = found
            if model:
                return await self._serve(request, model.origin, model.upstream_path(rest), rerouted=True, to_model=True)
            return await self._control(request, rest)

        is_admitted = tunnel or routes.admits(request.headers.get("proxy-authorization", ""))
        if not (origin and is_admitted):
            challenge = {"Proxy-Authenticate": 'Basic realm="tripup"'}
            return web.Response(status=407, headers=challenge, text="This proxy serves only the run that owns it.")
        if origin in self._services:
            return await self._serve(request, self._services[origin].origin, path, rerouted=True)
        return await self._serve(request, origin, path, rerouted=False)

    async def _control(self, request: web.BaseRequest, path: str) -> web.StreamResponse:
        """Answers a request under TRIPUP_URL, which comes from the agent's side of a seam."""
        parts = path.split("/", 5)[1:]
        match parts:
            case [via, name, "http" | "https" as scheme, host, rest] if via == VIA:
                origin = f"{scheme}://{host}"
                return await self._serve(request, origin, f"/{rest}", rerouted=True, mcp_name=unquote(name))
        for seam in self._seams:
            response = await seam.control(request, parts)
            if response is not None:
                return response
        return web.Response(status=404)

    def _original_environment(self) -> OriginalEnvironment:
        ours = self.variables
        real = {name: self.network.upstream.environment.get(name) for name in ours}
        for route in self.network.routes.services:
            real[route.variable] = route.origin.replace("://", f"://{route.login}") + route.rest
        by_name = {name: (ours[name], real[name]) for name in ours}
        by_url = {ours[name]: url for name, url in real.items() if url and ours[name].startswith("http://")}
        return OriginalEnvironment(by_name, by_url)

    async def _serve(
        self,
        request: web.BaseRequest,
        origin: str,
        path: str,
        rerouted: bool,
        mcp_name: str = "",
        to_model: bool = False,
    ) -> web.StreamResponse:
        """Serves a request that is bound for `origin`. `to_model` says that it came by a provider's base URL."""
        session = self.session
        double = session.doubles.get(origin)
        upstream = double.upstream if double else self.network.upstream
        relay = Relay(request, origin, path, upstream, self.network.secrets, rerouted)
        relay.at_provider = to_model or is_provider(origin, relay.headers)
        if request.headers.get("upgrade", "").lower() != "websocket":
            return await self._answer(relay, mcp_name)
        if is_responses_socket(relay):
            return await ResponsesSocket(session, relay, self._answer).serve()
        return await relay_websocket(session, relay)

    async def _answer(self, relay: Relay, mcp_name: str = "") -> web.StreamResponse:
        """Reads a request, and has its seam answer it."""
        session = self.session
        try:
            with session.clock.busy():
                await relay.read()
            relay.secrets.notice_json(relay.content)
            body = read_body(relay.content, relay.headers.get("content-type", ""))
            return await self._dispatch(AgentRequest(relay, body, mcp_name))
        except (TooLarge, TooDeep) as error:
            why = str(error) or f"a request's JSON is deeper than tripup's limit of {MAX_JSON_DEPTH} levels"
            session.give_up(why)
            return web.json_response({"error": {"message": f"tripup: {why}"}}, status=413)
        except (ConnectionError, asyncio.CancelledError):
            raise
        except Exception as error:  # a defect of ours must not be judged as the agent's
            session.give_up(f"tripup failed on {relay.method} {relay.secrets.hide(relay.path)}: {error!r}")
            raise

    async def _dispatch(self, request: AgentRequest) -> web.StreamResponse:
        for seam in self._seams:
            if seam.claims(request):
                return await seam.answer(request)
        raise LookupError("no seam claims the request")


def _origin_and_path(request: web.BaseRequest) -> tuple[str, str]:
    """Returns the origin, if the request line names one, and the path as it was sent."""
    target = request._message.path  # `raw_path` drops the origin in some versions
    if target.startswith("/") or "://" not in target:
        return "", target
    scheme, _, rest = target.partition("://")
    host, _, path = rest.partition("/")
    return f"{scheme}://{host.rpartition('@')[2]}", f"/{path}"
