"""Messages between agents over A2A."""

from typing import Any
from urllib.parse import urlsplit

from aiohttp import web

from tripup.core.values import json_or_text
from tripup.grading.team import a2a
from tripup.grading.team.handoffs import Handoff, HandoffKind
from tripup.grading.team.roster import agent_name_from
from tripup.proxy.exchange import Delivery
from tripup.proxy.http_seam import http_exchange
from tripup.proxy.multi_agent import CALLER
from tripup.proxy.processes import is_own_port
from tripup.proxy.relay import Relay
from tripup.proxy.session import Session
from tripup.proxy.upstream import Counted

_LOOPBACK = ("127.0.0.1", "localhost", "::1", "0.0.0.0")


async def answer(session: Session, relay: Relay, body: Any) -> web.StreamResponse | None:
    """None if the request is not A2A."""
    path = relay.path.partition("?")[0]
    if not (a2a.is_card(path) or a2a.sends_message(path, body) or a2a.asks_about_task(body)):
        return None
    address = urlsplit(relay.origin)
    if address.hostname in _LOOPBACK and session.pid and address.port and is_own_port(session.pid, address.port):
        # The command runs that agent too. It must really get the message: its own calls are what is replayed.
        with session.clock.busy():
            return await relay.send(Delivery(await relay.forward(True, Counted.NEVER)), session.clock)
    return await _with_remote_agent(session, relay, body, path)


async def _with_remote_agent(session: Session, relay: Relay, body: Any, path: str) -> web.StreamResponse:
    """An HTTP call like any other, with a hand-off on each side of it. Only the reply's text can be changed."""
    team, exchange = session.team, http_exchange(session.policy, relay, body)
    call, codec = exchange.call, exchange.codec
    if session.schedule.may_fire:  # a stream that has been passed on cannot be changed
        exchange.forward = lambda _: relay.forward(False)
    caller = team.speaker or CALLER
    remote = team.remote_names.get(relay.origin, "remote")
    if a2a.sends_message(path, body):
        team.hand_over(Handoff(caller, remote, HandoffKind.A2A, a2a.sent_texts(body)), alterable=False)
    async with session.serving(exchange) as delivery:
        call.note = relay.failure or call.note
        card = json_or_text(call.result or "") if a2a.is_card(path) else None
        if isinstance(card, dict) and (name := agent_name_from(str(card.get("name", "")))):
            team.remote_names[relay.origin] = name if name != team.speaker else f"remote-{name}"
        elif card is None and not call.failed and (texts := a2a.reply_texts(call.result or "")):
            handed = team.hand_over(Handoff(remote, caller, HandoffKind.A2A, texts))
            if handed != texts:
                delivery.wire = codec.edited(delivery.wire, lambda reply: a2a.with_reply_texts(reply, handed))
                codec.observe(call, delivery.wire)
            await team.wait()
        return await relay.send(delivery, session.clock)
