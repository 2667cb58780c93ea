"""Reads and writes AWS's binary event stream: frames of headers and a payload, each with two checksums."""

import struct
import zlib
from collections.abc import Iterator, Mapping

CONTENT_TYPE = "application/vnd.amazon.eventstream"
_PRELUDE = struct.Struct(">III")  # the frame's length, the headers' length, and their checksum
_CHECKSUM_SIZE = 4
# The two types of header value that start with their length, in two bytes.
_BYTES = 6
_STRING = 7
_FIXED_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}  # of a header's value, by its type


def _with_checksum(data: bytes) -> bytes:
    return data + zlib.crc32(data).to_bytes(_CHECKSUM_SIZE)


def frame(headers: Mapping[str, str], payload: bytes) -> bytes:
    """Returns one frame with these text headers and this payload."""
    head = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", _STRING, len(value)) + value.encode()
        for name, value in headers.items()
    )
    length = _PRELUDE.size + len(head) + len(payload) + _CHECKSUM_SIZE
    prelude = _with_checksum(struct.pack(">II", length, len(head)))
    return _with_checksum(prelude + head + payload)


def parse(stream: bytes) -> Iterator[tuple[dict[str, str], bytes]]:
    """Yields the text headers and the payload of each frame, up to the first that is cut or damaged."""
    start = 0
    while start + _PRELUDE.size <= len(stream):
        length, head_length, _ = _PRELUDE.unpack_from(stream, start)
        whole = stream[start : start + length]
        payload_start = _PRELUDE.size + head_length
        if len(whole) != length or length < payload_start + _CHECKSUM_SIZE:
            return
        content = whole[:-_CHECKSUM_SIZE]
        if _with_checksum(content) != whole:
            return
        yield _headers(content[_PRELUDE.size : payload_start]), content[payload_start:]
        start += length


def _headers(head: bytes) -> dict[str, str]:
    """Returns the headers that hold text or bytes. Each is its name's length, its name, its type and its value."""
    headers = {}
    position = 0
    while position < len(head):
        type_at = position + 1 + head[position]
        if type_at >= len(head):
            break
        name = head[position + 1 : type_at].decode(errors="replace")
        position = type_at + 1
        if head[type_at] in (_BYTES, _STRING):
            value_start = position + 2
            position = value_start + int.from_bytes(head[position:value_start])
            headers[name] = head[value_start:position].decode(errors="replace")
        else:
            position += _FIXED_SIZES.get(head[type_at], len(head))
    return headers
