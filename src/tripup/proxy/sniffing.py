"""Tells a connection's protocol from its first bytes."""

import asyncio
import contextlib
import re
import socket
import struct
from dataclasses import dataclass, field

TLS_HANDSHAKE = b"\x16"
_HTTP_REQUEST = re.compile(rb"[A-Z-]{3,20} [/*]")
_HTTP_METHODS = (b"GET ", b"POST ", b"PUT ", b"PATCH ", b"DELETE ", b"HEAD ", b"OPTIONS ")
_HTTP2_PREFACE = b"PRI * HTTP/2"
_POSTGRES_CODES = (196608, 196610, 80877103, 80877104)  # protocol 3.0 and 3.2, and the requests for TLS and GSS
_SERVER_NAME = 0  # a TLS extension
_PROTOCOLS = 16  # another
_MOST_BYTES = 1 << 14


@dataclass
class Hello:
    """What a TLS client says first."""

    server_name: str = ""
    protocols: list[bytes] = field(default_factory=list)


async def peek(connection: socket.socket, size: int = _MOST_BYTES) -> bytes:
    """Waits for the first bytes, and leaves them unread."""
    loop = asyncio.get_running_loop()
    while True:
        with contextlib.suppress(BlockingIOError):
            return connection.recv(size, socket.MSG_PEEK)
        readable = asyncio.Event()
        descriptor = connection.fileno()
        loop.add_reader(descriptor, readable.set)
        try:
            await readable.wait()
        finally:
            loop.remove_reader(descriptor)


async def first_to_speak(*ends: socket.socket) -> tuple[socket.socket, bytes]:
    """Returns the socket on which bytes arrive first, and those bytes, still unread."""
    waits = {asyncio.create_task(peek(end)): end for end in ends}
    try:
        done, _ = await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        first = done.pop()
        return waits[first], first.result()
    finally:
        for wait in waits:
            wait.cancel()
        await asyncio.wait(waits)


def is_http(first: bytes) -> bool:
    """Returns whether a client speaks HTTP/1. Its first line may be longer than what has arrived."""
    line, ended, _ = first.partition(b"\n")
    if not ended:
        return line.startswith(_HTTP_METHODS) and bool(_HTTP_REQUEST.match(line))
    return bool(_HTTP_REQUEST.match(line)) and b" HTTP/1." in line


def is_mail_greeting(first: bytes) -> bool:
    """Returns whether a server's first bytes are an SMTP greeting."""
    return first.startswith((b"220 ", b"220-")) and b"FTP" not in first.upper()


def protocol_name(first: bytes) -> str:
    """Names, for the report, a protocol that tripup cannot contain."""
    if first.startswith(_HTTP2_PREFACE):
        return "HTTP/2"
    if first.startswith(TLS_HANDSHAKE):
        return "TLS"
    if int.from_bytes(first[4:8]) in _POSTGRES_CODES:
        return "PostgreSQL"
    return "other"


def read_hello(first: bytes) -> Hello:
    """Reads the server name and the protocols from a TLS ClientHello."""
    hello = Hello()
    with contextlib.suppress(IndexError, struct.error):  # what did not arrive is taken as absent
        at = 43  # the record's head, the message's head, the version and the random bytes
        at += 1 + first[at]  # the session
        at += 2 + int.from_bytes(first[at : at + 2])  # the ciphers
        at += 1 + first[at] + 2  # the compression methods, and the length of the extensions
        while at < len(first):
            kind, size = struct.unpack_from("!HH", first, at)
            body = first[at + 4 : at + 4 + size]
            at += 4 + size
            if kind == _SERVER_NAME:
                hello.server_name = body[5:].decode(errors="replace")
            elif kind == _PROTOCOLS:
                hello.protocols = _length_prefixed(body[2:])
    return hello


def _length_prefixed(data: bytes) -> list[bytes]:
    found = []
    while data:
        found.append(data[1 : 1 + data[0]])
        data = data[1 + data[0] :]
    return found
