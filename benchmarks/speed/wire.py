"""A bare upstream and a bare client, which leave the cores to the proxy between them.

wire.py serve          prints its URL, and answers chat calls
wire.py load FILE      32 connections of 4 KB calls to $OPENAI_BASE_URL; writes the calls a second
wire.py stream FILE    reads a stream of stamped chunks; writes their median delay
"""

import asyncio
import itertools
import json
import os
import re
import sys
import time
from pathlib import Path
from statistics import median
from urllib.parse import urlsplit

import uvloop

CONNECTIONS, SECONDS, CHUNKS = 32, 6, 500
CHOICE = {"index": 0, "message": {"role": "assistant", "content": "A short reply. " * 10}, "finish_reason": "stop"}
REPLY = json.dumps({"id": "c", "model": "gpt-4o", "choices": [CHOICE], "usage": {"prompt_tokens": 900}}).encode()


async def read_message(reader):
    head = await reader.readuntil(b"\r\n\r\n")
    return head, await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))


async def answer(reader, writer):
    try:
        while True:
            _, body = await read_message(reader)
            if b'"stream": true' not in body:
                head = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n" % len(REPLY)
                writer.write(head + REPLY)
                continue
            writer.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n")
            for _ in range(CHUNKS):
                await asyncio.sleep(0.005)
                data = b'data: {"choices": [{"index": 0, "delta": {"content": "at %f"}}]}\n\n' % time.monotonic()
                writer.write(b"%x\r\n%s\r\n" % (len(data), data))
            writer.write(b"0\r\n\r\n")
    except (asyncio.IncompleteReadError, ConnectionError):
        writer.close()


async def serve():
    server = await asyncio.start_server(answer, "127.0.0.1", 0)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", flush=True)
    await server.serve_forever()


def request(url, number, stream=False):
    turns = [{"role": role, "content": f"Call {number}. " + "Some words. " * 80} for role in ("system", "user") * 2]
    body = json.dumps({"model": "gpt-4o", "messages": turns, "stream": stream}).encode()
    head = f"POST {url.path}/chat/completions HTTP/1.1\r\nHost: {url.netloc}\r\nAuthorization: Bearer sk-benchmark-key"
    return f"{head}\r\nContent-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body


async def load(url):
    numbers, end = itertools.count(), time.monotonic() + SECONDS

    async def keep_asking():
        reader, writer = await asyncio.open_connection(url.hostname, url.port)
        while time.monotonic() < end:
            writer.write(request(url, next(numbers)))
            head, body = await read_message(reader)
            assert b" 200 " in head and b"choices" in body, body

    await asyncio.gather(*(keep_asking() for _ in range(CONNECTIONS)))
    return next(numbers) / SECONDS


async def stream(url):
    reader, writer = await asyncio.open_connection(url.hostname, url.port)
    writer.write(request(url, 0, stream=True))
    delays = []
    while len(delays) < CHUNKS:
        if stamp := re.search(rb'"at ([\d.]+)"', await reader.readline()):
            delays.append(time.monotonic() - float(stamp[1]))
    return median(delays)


if __name__ == "__main__":
    if sys.argv[1] == "serve":
        uvloop.run(serve())
    found = uvloop.run({"load": load, "stream": stream}[sys.argv[1]](urlsplit(os.environ["OPENAI_BASE_URL"])))
    Path(sys.argv[2]).write_text(str(found))
    sys.exit(1)  # ends a tripup run after its baseline, which is the part that records
