"""The ports of one run of an agent. Each request is sorted to its seam."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import unquote

from aiohttp import web

from tripup.core.limits import MAX_JSON_DEPTH
from tripup.core.values import TooDeep
from tripup.protocols import detect
from tripup.proxy import a2a_seam, passthrough
from tripup.proxy.bodies import read_body
from tripup.proxy.certificates import Authority
from tripup.proxy.classify import is_telemetry, is_token_exchange
from tripup.proxy.connections import Access, Connections
from tripup.proxy.duplex import Duplex
from tripup.proxy.exchange import Delivery, Exchange
from tripup.proxy.http_seam import http_exchange
from tripup.proxy.listener import Listener
from tripup.proxy.mcp.config_file import VIA
from tripup.proxy.mcp.endpoints import Endpoints
from tripup.proxy.mcp.servers import Servers
from tripup.proxy.mcp.stdio import serve_shim
from tripup.proxy.model_seam import model_exchange
from tripup.proxy.python_seam import PythonTools
from tripup.proxy.relay import Relay, TooLarge
from tripup.proxy.routes import Route, Routes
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
    def __init__(self, session: Session, network: Network, service_ports: tuple[int, ...] = ()) -> None:
        self.session, self.network = session, network
        self._wanted = service_ports
        self._listeners: list[Listener] = []
        self._services: dict[str, Route] = {}  # by the origin that stands in for each
        self._connections: Connections | None = None
        self._mcp_servers = Servers()
        self._mcp_endpoints = Endpoints(session, self._mcp_servers)
        self._python_tools = PythonTools(session, network.secrets)

    async def __aenter__(self) -> Self:
        network, clock = self.network, self.session.clock
        if network.authority:
            self._connections = Connections(self.session, network.upstream, network.secrets, network.authority)
            self._listeners.append(Listener(self._handle, clock, (self._connections, network.routes.admits)))
        for index, service in enumerate(network.routes.services):
            listener = Listener(self._handler_for(service), clock, None, self._wanted[index] if self._wanted else 0)
            self._listeners.append(listener)
            self._services[f"http://127.0.0.1:{listener.port}"] = service
        return self

    async def __aexit__(self, error: type[BaseException] | None, *_: object) -> None:
        for listener in self._listeners:
            await listener.close()
        if self._connections:
            self._connections.close()
        await self.session.finish(patient=error is None)

    def guard(self, supervisor: Supervisor, access: Access | None) -> None:
        """Decides the connections that the sandbox stops. With no `access`, the run may reach anything."""
        connections, port = self._connections, self.ports[0]
        assert connections
        connections.access = access
        supervisor.open_ports.update(self.ports)
        supervisor.decide = lambda attempt: connections.decide(attempt, port)

    @property
    def ports(self) -> tuple[int, ...]:
        return tuple(listener.port for listener in self._listeners)

    @property
    def variables(self) -> dict[str, str]:
        assert self.network.authority
        return self.network.routes.variables(self.ports, self.network.authority.bundle)

    def _handler_for(self, service: Route) -> Callable[[web.BaseRequest, str], Awaitable[web.StreamResponse]]:
        return lambda request, _: self._serve(request, service.origin, _split(request)[1], rerouted=True)

    async def _handle(self, request: web.BaseRequest, tunnel: str) -> web.StreamResponse:
        origin, path = _split(request)
        origin, routes = tunnel or origin, self.network.routes
        if found := routes.find(path):  # by whatever way it came, so that it counts once
            model, rest = found
            if model:
                return await self._serve(request, model.origin, model.upstream_path(rest), rerouted=True)
            return await self._control(request, rest)
        if not origin or not (tunnel or routes.admits(request.headers.get("proxy-authorization", ""))):
            challenge = {"Proxy-Authenticate": 'Basic realm="tripup"'}
            return web.Response(status=407, headers=challenge, text="This proxy serves only the run that owns it.")
        if service := self._services.get(origin):
            return await self._serve(request, service.origin, path, rerouted=True)
        return await self._serve(request, origin, path, rerouted=False)

    async def _control(self, request: web.BaseRequest, path: str) -> web.StreamResponse:
        """What the agent's side of a seam asks of its run, under TRIPUP_URL."""
        session, secrets = self.session, self.network.secrets
        match path.split("/", 5)[1:]:
            case ["mcp"]:
                return await self._converse(
                    request, lambda duplex: serve_shim(duplex, session, secrets, self._mcp_servers, self._undoing)
                )
            case ["tool"]:
                return await self._converse(request, self._python_tools.serve)
            case ["socket", port, tool] if port.isdecimal() and tool.isdecimal():
                self._python_tools.owners[int(port)] = int(tool)
                return web.Response(status=204)
            case [via, name, "http" | "https" as scheme, host, rest] if via == VIA:
                return await self._serve(request, f"{scheme}://{host}", f"/{rest}", True, unquote(name))
        return web.Response(status=404)

    async def _converse(
        self, request: web.BaseRequest, seam: Callable[[Duplex], Awaitable[None]]
    ) -> web.StreamResponse:
        duplex = Duplex(request)
        try:
            await duplex.open()
            await seam(duplex)
        except TooLarge as error:
            self.session.give_up(str(error))
        except (ConnectionError, StopAsyncIteration):  # the agent is gone
            pass
        except Exception as error:
            self.session.give_up(f"tripup failed at its {request.path.rpartition('/')[2]} seam: {error!r}")
        finally:
            duplex.close()
        return duplex.response

    def _undoing(self) -> tuple[dict[str, tuple[str, str | None]], dict[str, str]]:
        """What each variable that leads to this run would hold without it: by name, and for URLs by value too."""
        ours, before = self.variables, self.network.upstream.environment
        real = {name: before.get(name) for name in ours} | {
            route.variable: route.origin.replace("://", f"://{route.login}") + route.rest
            for route in self.network.routes.services
        }
        by_value = {ours[name]: url for name, url in real.items() if url and ours[name].startswith("http://")}
        return {name: (ours[name], real[name]) for name in ours}, by_value

    async def _serve(
        self, request: web.BaseRequest, origin: str, path: str, rerouted: bool, mcp_name: str = ""
    ) -> web.StreamResponse:
        session = self.session
        upstream = session.doubles[origin].upstream if origin in session.doubles else self.network.upstream
        relay = Relay(request, origin, path, upstream, self.network.secrets, rerouted)
        try:
            if request.headers.get("upgrade", "").lower() == "websocket":
                return await passthrough.websocket(session, relay, upstream)
            with session.clock.busy():
                await relay.read()
            relay.secrets.notice_json(relay.content)
            body = read_body(relay.content, relay.headers.get("content-type", ""))
            return await self._dispatch(relay, body, mcp_name)
        except (TooLarge, TooDeep) as error:
            why = str(error) or f"a request's JSON is deeper than tripup's limit of {MAX_JSON_DEPTH} levels"
            session.give_up(why)
            return web.json_response({"error": {"message": f"tripup: {why}"}}, status=413)
        except (ConnectionError, asyncio.CancelledError):
            raise
        except Exception as error:  # a defect of ours must not be judged as the agent's
            session.give_up(f"tripup failed on {relay.method} {relay.secrets.hide(path)}: {error!r}")
            raise

    async def _dispatch(self, relay: Relay, body: Any, mcp_name: str) -> web.StreamResponse:
        session = self.session
        if self._python_tools.is_running and self._is_part_of_a_tool(relay, body):
            return await relay.send(Delivery(await relay.forward(True)), session.clock)
        if self._mcp_endpoints.is_mcp(relay, body):
            return await self._mcp_endpoints.serve(relay, body, mcp_name)
        if relay.method == "POST" and (dialect := detect(relay.path, body)):
            return await self.exchange(relay, model_exchange(session, relay, dialect, body), dialect.ping_frame())
        if (response := await a2a_seam.answer(session, relay, body)) is not None:
            return response
        if (response := await passthrough.answer(session, relay, body)) is not None:
            return response
        return await self.exchange(relay, http_exchange(session.policy, relay, body))

    def _is_part_of_a_tool(self, relay: Relay, body: Any) -> bool:
        path, transport = relay.path.partition("?")[0], relay.request.transport
        is_temporary_or_hidden = detect(relay.path, body) or is_token_exchange(relay.method, path, body)
        is_write = not (is_temporary_or_hidden or is_telemetry(relay.method, path, body))
        is_write = is_write and http_exchange(self.session.policy, relay, body).call.write
        return self._python_tools.absorbs(transport.get_extra_info("peername")[1] if transport else 0, is_write)

    async def exchange(self, relay: Relay, exchange: Exchange, ping: bytes = b"") -> web.StreamResponse:
        async with self.session.serving(exchange) as delivery:
            if relay.is_too_large:
                self.session.give_up(relay.failure)
            if relay.failure:
                exchange.call.note = relay.failure
            return await relay.send(delivery, self.session.clock, ping)


def _split(request: web.BaseRequest) -> tuple[str, str]:
    """The origin, if the request line names one, and the path as it was sent."""
    target = request._message.path  # `raw_path` drops the origin in some versions
    if target.startswith("/") or "://" not in target:
        return "", target
    scheme, _, rest = target.partition("://")
    host, slash, path = rest.partition("/")
    return f"{scheme}://{host.rpartition('@')[2]}", slash + path or "/"
