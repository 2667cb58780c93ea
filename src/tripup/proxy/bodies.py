"""Bodies that are not JSON, as the values that they hold; and the links in a body."""

import re
from typing import Any
from xml.etree import ElementTree

from tripup.core.limits import MAX_JSON_DEPTH
from tripup.core.values import parse_json

_LINK_NAME = re.compile(rb"next|prev|first|last|href|self|link|ur[li]|location|endpoint", re.IGNORECASE)
_FOR_A_PERSON = re.compile(rb"html|web|browse|perma|share|avatar|image|receipt|hosted", re.IGNORECASE)


def structured(text: str, content_type: str) -> Any:
    """XML and JSON Lines as data, so that their fields are matched and compared one by one. Other text as it is."""
    try:
        if re.search("ndjson|jsonl|json-?lines", content_type):
            return [parse_json(line) for line in text.splitlines() if line.strip()]
        # A document type may declare entities that swell without limit.
        if (re.search(r"(?<!xhtml\+)xml", content_type) or text.startswith("<?xml")) and "<!DOCTYPE" not in text:
            root = ElementTree.fromstring(text)
            return {_local(root.tag): _element(root, MAX_JSON_DEPTH // 2 - 1)}
    except (ValueError, ElementTree.ParseError):
        pass
    return text


def _local(name: str) -> str:
    return name.rpartition("}")[2]


def _element(element: ElementTree.Element, room: int) -> Any:
    if not room:
        raise ValueError("too deep")
    found: dict[str, list[Any]] = {_local(name): [value] for name, value in element.items()}
    for child in element:
        found.setdefault(_local(child.tag), []).append(_element(child, room - 1))
    text = "".join([element.text or "", *(child.tail or "" for child in element)]).strip()
    if not found:
        return text
    if text:  # under the element's own name, which says whether it is prose
        found.setdefault(_local(element.tag), []).append(text)
    return {name: values if len(values) > 1 else values[0] for name, values in found.items()}


def with_links_moved(body: bytes, host: str, origin: str) -> bytes:
    """JSON in which each link to `host` that a client would follow begins with `origin`.

    A link for a person is left, since the agent may pass it on.
    """
    if host.encode() not in body:
        return body
    link = rb'("([^"\\]{0,80})"\s*:\s*")https?:\\?/\\?/' + re.escape(host.encode()) + rb'(?=[\\/?"])'

    def moved(found: re.Match[bytes]) -> bytes:
        is_followed = _LINK_NAME.search(found[2]) and not _FOR_A_PERSON.search(found[2])
        return found[1] + origin.encode() if is_followed else found[0]

    return re.sub(link, moved, body)
