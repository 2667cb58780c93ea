"""Reads GraphQL, JSON-RPC and SOAP requests, which all go to one address and name their operation in the body."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

_MUTATION = re.compile(r"\s*mutation\b[^{]*\{\s*(?:\w+\s*:\s*)?(\w+)")
_LITERAL = re.compile(r'(?<![$\w])(\w+)\s*:\s*(?:"((?:[^"\\]|\\.)*)"|(-?\d[\d.]*|[A-Z][A-Z_\d]+\b|true\b|false\b))')


def _mutation(arguments: Any) -> re.Match[str] | None:
    """Matches the start of a GraphQL mutation. Group 1 is its first field."""
    if not isinstance(arguments, dict):
        return None
    query = arguments.get("query")
    if not isinstance(query, str):
        return None
    return _MUTATION.match(query)


def _is_rpc(arguments: Any) -> bool:
    return isinstance(arguments, dict) and "jsonrpc" in arguments


def operation_of(arguments: Any) -> str:
    """Returns the operation that a GraphQL mutation, SOAP or JSON-RPC request names. Empty for any other write."""
    if not isinstance(arguments, dict):
        return ""
    mutation = _mutation(arguments)
    if mutation:
        return mutation[1]
    soap_envelope = arguments.get("Envelope")
    if isinstance(soap_envelope, dict):
        body = soap_envelope.get("Body")
        return " ".join(body) if isinstance(body, dict) else ""
    if _is_rpc(arguments):
        return str(arguments.get("method"))
    return ""


def without_envelope(arguments: Any) -> Any:
    """Returns the arguments without a JSON-RPC id, which only pairs a request with its reply."""
    if not _is_rpc(arguments):
        return arguments
    return {name: value for name, value in arguments.items() if name != "id"}


def inline_values(arguments: Any) -> Iterator[tuple[str, str]]:
    """Yields the values that are written into a GraphQL mutation's text, each after its dotted path."""
    mutation = _mutation(arguments)
    if not mutation:
        return
    seen: Counter[str] = Counter()
    for name, quoted, bare in _LITERAL.findall(mutation.string, mutation.end()):
        path = f"query.{name}"
        if seen[name]:
            path += f".{seen[name]}"
        yield path, quoted or bare
        seen[name] += 1


def reply_to(arguments: Any, result: Any) -> dict[str, Any] | None:
    """Wraps a result as the reply to a GraphQL mutation or a JSON-RPC request. Returns None for any other write."""
    mutation = _mutation(arguments)
    if mutation:
        return {"data": {mutation[1]: result}}
    if _is_rpc(arguments):
        return {"jsonrpc": "2.0", "id": arguments.get("id"), "result": result}
    return None
