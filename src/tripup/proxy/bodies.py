"""Reads the body of a request as the values that it holds, and moves the links in a reply's body."""

import hashlib
import re
from typing import Any
from urllib.parse import parse_qsl
from xml.etree import ElementTree

from tripup.core.limits import MAX_JSON_DEPTH
from tripup.core.values import TooDeep, parse_json

_LINK_NAME = re.compile(rb"next|prev|first|last|href|self|link|ur[li]|location|endpoint", re.IGNORECASE)
_FOR_A_PERSON = re.compile(rb"html|web|browse|perma|share|avatar|image|receipt|hosted", re.IGNORECASE)


def read_body(content: bytes, content_type: str) -> Any:
    """Returns a body as data if its format is known, and else as text. Raises `TooDeep` past the stated depth."""
    if not content:
        return None
    if content_type.startswith("multipart/"):
        boundary = re.search(r'boundary="?([^";]+)', content_type)
        if boundary:
            return _multipart_fields(content, boundary[1].encode())
    try:
        return parse_json(content)
    except TooDeep:
        raise
    except ValueError:
        text = as_text(content)
    if "x-www-form-urlencoded" in content_type and "=" in text:
        return form_fields(text)
    return structured(text, content_type)


def as_text(body: bytes) -> str:
    """Decodes a body. Binary data is named by its digest, so that it can be told apart and compared."""
    try:
        return body.decode()
    except UnicodeDecodeError:
        text = body.decode("latin-1")
        if not re.search("[\x00-\x08\x0e-\x1a]", text):
            return text
        return f"[{len(body)} bytes, sha256 {hashlib.sha256(body).hexdigest()[:16]}]"


def form_fields(text: str) -> dict[str, Any]:
    """Reads a query or a form. A name that is repeated gets a list of its values."""
    fields: dict[str, Any] = {}
    for name, value in parse_qsl(text, keep_blank_values=True):
        earlier = fields.get(name)
        if earlier is None:
            fields[name] = value
        elif isinstance(earlier, list):
            earlier.append(value)
        else:
            fields[name] = [earlier, value]
    return fields


def _multipart_fields(content: bytes, boundary: bytes) -> dict[str, Any]:
    fields = {}
    for index, part in enumerate(content.split(b"--" + boundary)[1:-1]):
        head, _, value = part.partition(b"\r\n\r\n")
        named = re.search(rb'\bname="([^"]*)"', head)
        name = as_text(named[1]) if named else str(index)
        fields[name] = as_text(value.removesuffix(b"\r\n"))
    return fields


def structured(text: str, content_type: str) -> Any:
    """Reads XML and JSON Lines as data, so that their fields are matched one by one. Other text stays as it is."""
    try:
        if re.search("ndjson|jsonl|json-?lines", content_type):
            return [parse_json(line) for line in text.splitlines() if line.strip()]
        is_xml = re.search(r"(?<!xhtml\+)xml", content_type) or text.startswith("<?xml")
        if is_xml and "<!DOCTYPE" not in text:  # a document type may declare entities that swell without limit
            root = ElementTree.fromstring(text)
            return {_local(root.tag): _element(root, MAX_JSON_DEPTH // 2 - 1)}
    except (ValueError, ElementTree.ParseError):
        pass
    return text


def _local(name: str) -> str:
    """Returns an XML name without its namespace."""
    return name.rpartition("}")[2]


def _element(element: ElementTree.Element, depth_left: int) -> Any:
    if not depth_left:
        raise ValueError("too deep")
    found: dict[str, list[Any]] = {_local(name): [value] for name, value in element.items()}
    for child in element:
        found.setdefault(_local(child.tag), []).append(_element(child, depth_left - 1))
    text = "".join([element.text or "", *(child.tail or "" for child in element)]).strip()
    if not found:
        return text
    if text:  # under the element's own name, which says whether it is prose
        found.setdefault(_local(element.tag), []).append(text)
    return {name: values if len(values) > 1 else values[0] for name, values in found.items()}


def with_links_moved(body: bytes, host: str, origin: str) -> bytes:
    """Returns JSON in which each link to `host` that a client would follow begins with `origin`.

    A link for a person is left, since the agent may pass it on.
    """
    if host.encode() not in body:
        return body
    link = rb'("([^"\\]{0,80})"\s*:\s*")https?:\\?/\\?/' + re.escape(host.encode()) + rb'(?=[\\/?"])'

    def moved(found: re.Match[bytes]) -> bytes:
        is_followed = _LINK_NAME.search(found[2]) and not _FOR_A_PERSON.search(found[2])
        return found[1] + origin.encode() if is_followed else found[0]

    return re.sub(link, moved, body)
