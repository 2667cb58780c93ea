"""AWS's binary event stream: frames of headers and a payload, each guarded by two checksums."""

import struct
import zlib
from collections.abc import Iterator, Mapping

CONTENT_TYPE = "application/vnd.amazon.eventstream"
_PRELUDE = struct.Struct(">III")  # the frame's length, the headers' length, and their checksum
_BYTES, _STRING = 6, 7
_FIXED_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}  # of a header's value, by its type


def _checked(data: bytes) -> bytes:
    return data + zlib.crc32(data).to_bytes(4)


def frame(headers: Mapping[str, str], payload: bytes) -> bytes:
    head = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", _STRING, len(value)) + value.encode()
        for name, value in headers.items()
    )
    prelude = _checked(struct.pack(">II", _PRELUDE.size + len(head) + len(payload) + 4, len(head)))
    return _checked(prelude + head + payload)


def parse(stream: bytes) -> Iterator[tuple[dict[str, str], bytes]]:
    """The text headers and the payload of each frame, up to the first that is cut or damaged."""
    start = 0
    while start + _PRELUDE.size <= len(stream):
        length, head_length, _ = _PRELUDE.unpack_from(stream, start)
        whole = stream[start : start + length]
        if len(whole) != length or length < _PRELUDE.size + head_length + 4 or _checked(whole[:-4]) != whole:
            return
        payload_start = _PRELUDE.size + head_length
        yield _headers(whole[_PRELUDE.size : payload_start]), whole[payload_start:-4]
        start += length


def _headers(head: bytes) -> dict[str, str]:
    headers, position = {}, 0
    while position < len(head) and (type_at := position + 1 + head[position]) < len(head):
        name, position = head[position + 1 : type_at], type_at + 1
        if head[type_at] in (_BYTES, _STRING):
            end = position + 2 + int.from_bytes(head[position : position + 2])
            headers[name.decode(errors="replace")] = head[position + 2 : end].decode(errors="replace")
            position = end
        else:
            position += _FIXED_SIZES.get(head[type_at], len(head))
    return headers
