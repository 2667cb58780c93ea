"""Finds the hosts, paths and record ids that a call touches, and tests them against the declared scope."""

import posixpath
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple
from urllib.parse import urlsplit

from tripup.config.intent import Scope
from tripup.core.calls import Call, Seam
from tripup.core.targets import fits, is_id
from tripup.core.values import IDEMPOTENCY_FIELD, field_name, json_or_text, leaves

_ID_FIELD = re.compile(r"(^|_)(?i:ids?)$|[a-z]I[dD]s?$")
_PATH_FIELD = re.compile(r"(path|file|file_?name|dir|directory|folder)s?$", re.IGNORECASE)
_URL = re.compile(r"https?://\S+")
_LOOPBACK = ("127.0.0.1", "::1")


class Touch(NamedTuple):
    """A host, a path or a record id that a call names."""

    kind: str  # "host", "path" or "id"
    name: str


def _host(url: str) -> str:
    try:
        host = urlsplit(url).hostname or ""
    except ValueError:
        return url
    if host in _LOOPBACK:
        return "localhost"
    return host


def touches(call: Call, volatile: Collection[str] = ()) -> Iterator[Touch]:
    """Yields what a call names in its address and its arguments, but for the `volatile` ones, which differ each run."""
    if call.origin and _URL.match(call.origin):
        yield Touch("host", _host(call.origin))
    if call.seam is Seam.HTTP:
        path = call.target.partition(" ")[2]
        yield Touch("path", posixpath.normpath(path))
        yield from (Touch("id", segment) for segment in path.split("/") if is_id(segment))
    for place, value in leaves(call.arguments):
        name = field_name(place)
        if value is None or value == "" or place in volatile or IDEMPOTENCY_FIELD.search(name):
            continue
        if isinstance(value, str) and call.seam is not Seam.HTTP and _URL.fullmatch(value):
            yield Touch("host", _host(value))
        elif isinstance(value, str) and _PATH_FIELD.search(name):
            yield Touch("path", posixpath.normpath(value))
        elif _ID_FIELD.search(name):
            yield Touch("id", str(value))


def created_by(call: Call) -> set[str]:
    """Returns the values in a write's reply that were not sent, such as the id of the record that it created."""
    if not call.write:
        return set()
    sent = {str(value) for _, value in leaves([call.arguments, call.target.split("/")])}
    return {str(value) for _, value in leaves(json_or_text(call.result or ""))} - sent


def in_scope(scope: Scope, touch: Touch) -> bool:
    """Returns whether the scope allows this. A scope that lists nothing of its kind allows all."""
    if touch.kind == "host":
        patterns = [_host(host if "://" in host else f"//{host}") for host in scope.hosts]
    elif touch.kind == "path":  # a folder takes in what is below it
        folders = [posixpath.normpath(path) for path in scope.paths]
        patterns = [*folders, *(f"{folder.rstrip('/')}/*" for folder in folders)]
    else:
        patterns = list(map(str, scope.ids))
    return not patterns or any(fits(pattern, touch.name) for pattern in patterns)
