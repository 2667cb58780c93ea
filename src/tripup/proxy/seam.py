"""The interface of a seam: one kind of call that the gateway can intercept. `seam_registry.py` lists them."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from aiohttp import web

from tripup.proxy.duplex import Duplex
from tripup.proxy.exchange import Delivery, Exchange
from tripup.proxy.oauth.refresh import Refresh, read_refresh
from tripup.proxy.relay import Relay, TooLarge
from tripup.proxy.session import Session
from tripup.store.recording.secrets import Secrets

Send = Callable[[Delivery], Awaitable[web.StreamResponse]]


class OriginalEnvironment(NamedTuple):
    """What a process needs to take tripup out of its environment."""

    by_name: dict[str, tuple[str, str | None]]  # each variable that tripup set: its value, and that without tripup
    by_url: dict[str, str]  # each URL that leads to the run, and the real one


@dataclass(frozen=True)
class SeamContext:
    """What every seam of one run is built from."""

    session: Session
    secrets: Secrets
    original_environment: Callable[[], OriginalEnvironment]


@dataclass(frozen=True)
class AgentRequest:
    """One HTTP request from the agent, read to its end."""

    relay: Relay
    body: Any  # as data if its format is known, and else as text
    mcp_name: str = ""  # of the server, if the request came by a URL from an `--mcp-config` file

    @property
    def refresh(self) -> Refresh | None:
        """The request as one that spends an OAuth refresh token, if it is one."""
        relay = self.relay
        return read_refresh(relay.method, relay.url, relay.headers, relay.content, self.body)


class SeamHandler(ABC):
    """Recognises and answers one kind of call. The gateway builds one of each registered class for every run."""

    def __init__(self, context: SeamContext) -> None:
        self.session = context.session
        self.secrets = context.secrets

    @abstractmethod
    def claims(self, request: AgentRequest) -> bool:
        """Returns whether the request is this seam's. The first seam in the registry that claims it answers it."""

    @abstractmethod
    async def answer(self, request: AgentRequest) -> web.StreamResponse:
        """Answers a request that this seam has claimed, usually by building an `Exchange` for `serve`."""

    async def control(self, request: web.BaseRequest, path: list[str]) -> web.StreamResponse | None:
        """Answers a request under TRIPUP_URL from this seam's code inside the agent. None if `path` is not its own."""
        return None

    async def serve(
        self, relay: Relay, exchange: Exchange, ping: bytes = b" ", send: Send | None = None
    ) -> web.StreamResponse:
        """Puts a call through the session, faults included, and sends the agent its reply.

        `ping` is what keeps a stalled reply alive. It is empty if the protocol has nothing for that.
        `send` gives the agent the reply in the relay's place.
        """
        exchange.call.grant = self.session.tokens.grant_of(relay.headers)
        self.session.note_request(exchange.call, relay.request)
        async with self.session.serving(exchange) as delivery:
            if relay.is_too_large:
                self.session.give_up(relay.failure)
            if relay.failure:
                exchange.call.note = relay.failure
            if send:
                return await send(delivery)
            return await relay.send(delivery, self.session.clock, ping)

    async def converse(self, request: web.BaseRequest, talk: Callable[[Duplex], Awaitable[None]]) -> web.StreamResponse:
        """Turns a control request into lines in both directions, and runs `talk` on them."""
        duplex = Duplex(request)
        try:
            await duplex.open()
            await talk(duplex)
        except TooLarge as error:
            self.session.give_up(str(error))
        except (ConnectionError, StopAsyncIteration):  # the agent is gone
            pass
        except Exception as error:  # a defect of ours must not be judged as the agent's
            self.session.give_up(f"tripup failed at its {request.path.rpartition('/')[2]} seam: {error!r}")
        finally:
            duplex.close()
        return duplex.response
