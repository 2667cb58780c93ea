"""GraphQL and JSON-RPC send every write to one address, and name it in the body."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

_MUTATION = re.compile(r"\s*mutation\b[^{]*\{\s*(?:\w+\s*:\s*)?(\w+)")
_LITERAL = re.compile(r'(?<![$\w])(\w+)\s*:\s*(?:"((?:[^"\\]|\\.)*)"|(-?\d[\d.]*|[A-Z][A-Z_\d]+\b|true\b|false\b))')


def _mutation(arguments: Any) -> re.Match[str] | None:
    query = arguments.get("query") if isinstance(arguments, dict) else None
    return _MUTATION.match(query) if isinstance(query, str) else None


def _is_rpc(arguments: Any) -> bool:
    return isinstance(arguments, dict) and "jsonrpc" in arguments


def operation_of(arguments: Any) -> str:
    """Empty for any other write."""
    if mutation := _mutation(arguments):
        return mutation[1]
    if isinstance(arguments, dict) and isinstance(envelope := arguments.get("Envelope"), dict):  # SOAP
        return " ".join(body) if isinstance(body := envelope.get("Body"), dict) else ""
    return str(arguments.get("method")) if _is_rpc(arguments) else ""


def without_envelope(arguments: Any) -> Any:
    """A JSON-RPC id only pairs a request with its reply."""
    return {name: value for name, value in arguments.items() if name != "id"} if _is_rpc(arguments) else arguments


def inline_values(arguments: Any) -> Iterator[tuple[str, str]]:
    """The values that are written into a mutation's text, each with a dotted path."""
    seen: Counter[str] = Counter()
    mutation = _mutation(arguments)
    for name, text, bare in _LITERAL.findall(mutation.string, mutation.end()) if mutation else ():
        yield f"query.{name}" + (f".{seen[name]}" if seen[name] else ""), text or bare
        seen[name] += 1


def reply_to(arguments: Any, result: Any) -> dict[str, Any] | None:
    """The result in its protocol's envelope; None for any other write."""
    if mutation := _mutation(arguments):
        return {"data": {mutation[1]: result}}
    return {"jsonrpc": "2.0", "id": arguments.get("id"), "result": result} if _is_rpc(arguments) else None
