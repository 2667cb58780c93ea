"""A request to an HTTP tool, as an exchange."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any
from urllib.parse import unquote

from tripup.core.calls import Call, Seam
from tripup.core.naming import name_words
from tripup.core.targets import without_ids
from tripup.core.values import canonical, field_name, idempotency_key_in, json_or_text, leaves
from tripup.proxy.bodies import as_text, form_fields
from tripup.proxy.classify import Policy, is_known_read
from tripup.proxy.exchange import Exchange
from tripup.proxy.http_codec import HttpCodec
from tripup.proxy.relay import Relay

_IDEMPOTENCY_HEADER = re.compile(r"idempoten|dedup|repeatability-request-id|paypal-request-id")
_ADDING = {
    "add", "append", "push", "inc", "increment", "increase", "dec", "decrement", "decrease", "delta", "adjust",
    "adjustment", "amount", "op",
}  # fmt: skip


def _arguments(query: dict[str, Any], body: Any) -> Any:
    if body is None or isinstance(body, dict):
        return query | (body or {})
    return {**query, "body": body} if query else body


def _idempotency_key(relay: Relay, arguments: Any) -> str:
    in_headers = (value for name, value in relay.headers.items() if _IDEMPOTENCY_HEADER.search(name.lower()))
    return next(in_headers, "") or idempotency_key_in(arguments)


def http_exchange(policy: Policy, relay: Relay, body: Any) -> Exchange:
    secrets, method = relay.secrets, relay.method
    path, _, query_text = relay.path.partition("?")
    query = form_fields(query_text)
    for name, value in leaves([query, body] if relay.is_form else [query]):
        secrets.notice_query(field_name(name), str(value))
    arguments = secrets.hide_in(_arguments(query, body))
    target = f"http:{method} {secrets.hide(unquote(path))}"
    operation = relay.headers.get("x-amz-target") or relay.headers.get("soapaction", "").strip('"')
    write = policy.is_write(is_known_read(method, path, body, operation), target)
    call = Call(0, Seam.HTTP, target, origin=relay.origin, arguments=arguments, write=write)
    variant = " ".join(filter(None, [operation, relay.headers.get("range", "")]))
    lines = (f"{target} {variant}".rstrip(), policy.name_of(relay.origin), canonical(arguments))
    key = _idempotency_key(relay, arguments) if write else ""
    idempotent = method in ("PUT", "DELETE") or (method == "PATCH" and _only_sets(arguments))
    amend = partial(_amend, relay)
    return Exchange(call, without_ids(target), lines, HttpCodec(secrets), relay.forward, key, idempotent, amend=amend)


def _amend(relay: Relay, edit: Callable[[Any], Any]) -> bool:
    body = edit(json_or_text(as_text(relay.content)))
    if body is not None:
        relay.replace_body(canonical(body).encode())
    return body is not None


def _only_sets(arguments: Any) -> bool:
    """A PATCH that sets fields, as against one that adds to them."""
    if isinstance(arguments, list):  # JSON Patch
        return all(isinstance(step, dict) and step.get("op") in ("replace", "test") for step in arguments)
    return isinstance(arguments, dict) and not any(_ADDING.intersection(name_words(key)) for key in arguments)
