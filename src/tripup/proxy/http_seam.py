"""The seam of HTTP tools: any request that no other seam claims."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any
from urllib.parse import unquote

from aiohttp import web

from tripup.core.calls import Call, Seam
from tripup.core.idempotence import is_idempotent
from tripup.core.targets import without_ids
from tripup.core.values import canonical, field_name, idempotency_key_in, json_or_text, leaves
from tripup.proxy.bodies import as_text, form_fields
from tripup.proxy.classify import Policy, is_known_read
from tripup.proxy.exchange import Exchange, Forward
from tripup.proxy.http_codec import HttpCodec
from tripup.proxy.provider_apis import Housekeeping, housekeeping_of, surely_generates
from tripup.proxy.relay import Relay
from tripup.proxy.seam import AgentRequest, SeamHandler

_IDEMPOTENCY_HEADER = re.compile(r"idempoten|dedup|repeatability-request-id|paypal-request-id")


class HttpSeam(SeamHandler):
    """Serves a request as a call to an HTTP tool."""

    def claims(self, request: AgentRequest) -> bool:
        return True

    async def answer(self, request: AgentRequest) -> web.StreamResponse:
        relay = request.relay
        provider_state = self.session.conversations.provider_state
        deletes_own_file = (
            relay.method == "DELETE" and relay.at_provider and provider_state.is_own_file(relay.bare_path)
        )
        known = Housekeeping.CHANGES if deletes_own_file else None
        return await self.serve(relay, http_exchange(self.session.policy, request, housekeeping=known))


def http_exchange(
    policy: Policy, request: AgentRequest, forward: Forward | None = None, housekeeping: Housekeeping | None = None
) -> Exchange:
    """Returns a request as a call to an HTTP tool. Unless `forward` is given, the request's relay sends it upstream."""
    relay = request.relay
    secrets = relay.secrets
    method = relay.method
    path, _, query_text = relay.path.partition("?")
    query = form_fields(query_text)
    forms = [query, request.body] if relay.is_form else [query]
    for name, value in leaves(forms):
        secrets.notice_query(field_name(name), str(value))

    arguments = secrets.hide_arguments(_arguments(query, request.body))
    target = f"http:{method} {secrets.hide(unquote(path))}"
    operation = relay.headers.get("x-amz-target") or relay.headers.get("soapaction", "").strip('"')
    housekeeping = housekeeping or housekeeping_of(method, path, arguments, relay.at_provider)
    for_provider = bool(housekeeping) or surely_generates(method, path, arguments)
    write = policy.is_write(for_provider or is_known_read(method, path, request.body, operation), target)
    for_provider = for_provider and not write
    # An embedding or a transcript is a result that the job rests on, and so is swept like any read.
    aside = for_provider and housekeeping is not Housekeeping.COMPUTES
    variant = " ".join(filter(None, [operation, relay.headers.get("range", "")]))
    return Exchange(
        call=Call(0, Seam.HTTP, target, origin=relay.origin, arguments=arguments, write=write, aside=aside),
        scope=without_ids(target),
        lines=(f"{target} {variant}".rstrip(), policy.name_of(relay.origin), canonical(arguments)),
        codec=HttpCodec(secrets),
        forward=forward or relay.forward,
        idempotency_key=_idempotency_key(relay, arguments) if write else "",
        idempotent=is_idempotent(target, arguments),
        amend=partial(_amend, relay),
        for_provider=for_provider,
        changes_provider=housekeeping is Housekeeping.CHANGES,
    )


def _arguments(query: dict[str, Any], body: Any) -> Any:
    """Returns the query and the body as one value."""
    if body is None or isinstance(body, dict):
        return query | (body or {})
    if query:
        return {**query, "body": body}
    return body


def _idempotency_key(relay: Relay, arguments: Any) -> str:
    in_headers = (value for name, value in relay.headers.items() if _IDEMPOTENCY_HEADER.search(name.lower()))
    return next(in_headers, "") or idempotency_key_in(arguments)


def _amend(relay: Relay, edit: Callable[[Any], Any]) -> bool:
    body = edit(json_or_text(as_text(relay.content)))
    if body is None:
        return False
    relay.replace_body(canonical(body).encode())
    return True
