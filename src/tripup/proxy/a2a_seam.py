"""The seam of messages between agents over A2A."""

from urllib.parse import urlsplit

from aiohttp import web

from tripup.core.neutral import RawResponse
from tripup.core.values import json_or_text
from tripup.grading.team import a2a
from tripup.grading.team.handoffs import Handoff, HandoffKind
from tripup.grading.team.roster import agent_name_from
from tripup.proxy.exchange import Delivery, Exchange
from tripup.proxy.http_seam import http_exchange
from tripup.proxy.multi_agent import CALLER
from tripup.proxy.processes import is_own_port
from tripup.proxy.seam import AgentRequest, SeamHandler
from tripup.proxy.upstream import Counted

_LOOPBACK = ("127.0.0.1", "localhost", "::1", "0.0.0.0")


class A2aSeam(SeamHandler):
    """Serves a request for an agent's card, a message to an agent, or a question about its task."""

    def claims(self, request: AgentRequest) -> bool:
        path = request.relay.bare_path
        return a2a.is_card(path) or a2a.sends_message(path, request.body) or a2a.asks_about_task(request.body)

    async def answer(self, request: AgentRequest) -> web.StreamResponse:
        relay = request.relay
        if not self._is_run_by_the_command(relay.origin):
            return await self._ask_remote_agent(request)
        # That agent must really get the message: its own calls are what is replayed.
        with self.session.clock.busy():
            response = await relay.forward(may_stream=True, counted=Counted.NEVER)
            return await relay.send(Delivery(response), self.session.clock)

    def _is_run_by_the_command(self, origin: str) -> bool:
        address = urlsplit(origin)
        pid = self.session.pid
        if address.hostname not in _LOOPBACK or not pid or not address.port:
            return False
        return is_own_port(pid, address.port)

    async def _ask_remote_agent(self, request: AgentRequest) -> web.StreamResponse:
        """Serves an HTTP call with a hand-off on each side of it. Only the reply's text can be changed."""
        session = self.session
        team = session.team
        relay = request.relay
        may_be_faulted = session.schedule.may_fire

        async def forward(may_stream: bool) -> RawResponse:
            return await relay.forward(may_stream and not may_be_faulted)  # what has streamed cannot be changed

        exchange = http_exchange(session.policy, request, forward)
        call = exchange.call
        caller = team.speaker or CALLER
        remote = team.remote_name(relay.origin)
        if a2a.sends_message(relay.bare_path, request.body):
            team.hand_over(Handoff(caller, remote, HandoffKind.A2A, a2a.sent_texts(request.body)), alterable=False)
        async with session.serving(exchange) as delivery:
            call.note = relay.failure or call.note
            card = json_or_text(call.result or "") if a2a.is_card(relay.bare_path) else None
            if isinstance(card, dict):
                name = agent_name_from(str(card.get("name", "")))
                if name:
                    team.name_remote(relay.origin, name)
            elif card is None and not call.failed:
                await self._hand_back(exchange, delivery, remote, caller)
            return await relay.send(delivery, session.clock)

    async def _hand_back(self, exchange: Exchange, delivery: Delivery, remote: str, caller: str) -> None:
        """Enters the remote agent's reply as a hand-off, and edits or delays the delivery as a fault says."""
        texts = a2a.reply_texts(exchange.call.result or "")
        if not texts:
            return
        received = self.session.team.hand_over(Handoff(remote, caller, HandoffKind.A2A, texts))
        if received != texts:
            codec = exchange.codec
            delivery.response = codec.edited(delivery.response, lambda reply: a2a.with_reply_texts(reply, received))
            codec.observe(exchange.call, delivery.response)
        await self.session.team.wait()
