"""Passes descriptors to a fork server."""

import asyncio
import socket


async def hand_over(requests: socket.socket, descriptors: list[int], channel: socket.socket) -> None:
    """Sends the descriptors, and waits until the server has reported on `channel`, or has gone.

    The caller keeps its own copies open until then: macOS can lose a descriptor that is closed while on its way.
    """
    try:
        socket.send_fds(requests, [b"!"], descriptors)
    except ConnectionError:
        return
    loop = asyncio.get_running_loop()
    answered = asyncio.Event()
    # The server writes nothing on `requests`, so that is readable only at its end. A loop takes one reader for each
    # descriptor, and several agents may be starting.
    with requests.dup() as server:
        loop.add_reader(channel.fileno(), answered.set)
        loop.add_reader(server.fileno(), answered.set)
        requests.setblocking(True)  # uvloop has made the copy non-blocking, and the two share that setting
        try:
            await answered.wait()
        finally:
            loop.remove_reader(channel.fileno())
            loop.remove_reader(server.fileno())
