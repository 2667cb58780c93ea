"""Stands between an MCP client and its stdio server: `python -I -S shim.py NAME COMMAND...`.

It understands nothing, and imports next to nothing, since each trial starts it. Every line goes to the run behind a
letter that says where it came from, and the run's orders come back in the same way. The real server starts on an order.
"""

import _socket
import _thread
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from subprocess import Popen

HELLO, CLIENT, SERVER, START, CLOSED, EXIT = b"N", b"C", b"S", b"G", b"E", b"X"


def address(url: str, control: str) -> tuple[tuple[str, int], bytes]:
    """Where the run listens, and the head of a request whose body and reply are both endless and unframed."""
    place, _, path = url.removeprefix("http://").partition("/")
    host, _, port = place.rpartition(":")
    return (host, int(port)), f"POST /{path}/{control} HTTP/1.0\r\nContent-Length: {1 << 60}\r\n\r\n".encode()


def given_environment() -> dict[str, str]:
    """Without the LC_CTYPE that Python may have added for itself."""
    try:
        with open("/proc/self/environ", "rb") as file:
            given = b"\0LC_CTYPE=" in b"\0" + file.read()
    except OSError:
        given = True
    return {name: value for name, value in os.environ.items() if given or name != "LC_CTYPE"}


def read_lines(fd: int) -> "Iterator[bytes]":
    """Unbuffered, since the interpreter cannot end while a thread holds a buffered file."""
    parts: list[bytes] = []
    try:
        while chunk := os.read(fd, 1 << 16):
            *ends, rest = chunk.split(b"\n")
            for end in ends:
                yield b"".join([*parts, end])
                parts = []
            parts.append(rest)
    except OSError:
        return
    if last := b"".join(parts):
        yield last


def _write(fd: int, data: bytes) -> None:
    view = memoryview(data)
    try:
        while view:
            view = view[os.write(fd, view) :]
    except OSError:  # the reader is gone, as its own end of file will tell
        return


class Shim:
    def __init__(self, name: str, command: list[str]) -> None:
        self._command = command
        self._server: Popen[bytes] | None = None
        self._sending = _thread.allocate_lock()
        place, head = address(os.environ["TRIPUP_URL"], "mcp")
        self._run = _socket.socket()
        self._run.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
        self._run.connect(place)
        self._run.sendall(head + HELLO + os.fsencode("\0".join([name, *command])).hex().encode() + b"\n")

    def serve(self) -> int:
        _thread.start_new_thread(self._hear_client, ())
        lines = read_lines(self._run.fileno())
        while next(lines, b"").strip():  # the head of the reply
            pass
        try:
            for line in lines:
                order, content = line[:1], line[1:]
                feed = self._server.stdin if self._server else None
                if order == CLIENT:
                    _write(1, content + b"\n")
                elif order == START:
                    self._start(content)
                elif order == SERVER and feed and not feed.closed:
                    _write(feed.fileno(), content + b"\n")
                elif order == CLOSED and feed:
                    feed.close()
                elif order == EXIT:
                    return int(content)
            return 1
        finally:
            if self._server:
                self._server.kill()

    def _send(self, kind: bytes, content: bytes = b"") -> None:
        with self._sending:
            _write(self._run.fileno(), kind + content + b"\n")

    def _hear_client(self) -> None:
        for line in read_lines(0):
            self._send(CLIENT, line)
        self._send(CLOSED)

    def _hear_server(self, server: "Popen[bytes]") -> None:
        assert server.stdout
        for line in read_lines(server.stdout.fileno()):
            self._send(SERVER, line)
        code = server.wait()
        self._send(EXIT, b"%d" % (code if code >= 0 else 128 - code))

    def _start(self, order: bytes) -> None:
        """The server is past the seam: it gets back what tripup changed, or its own calls would count a second time."""
        import json
        import signal
        from subprocess import PIPE, Popen

        by_name, by_value = json.loads(order)
        environment = {}
        for name, value in given_environment().items():
            ours, original = by_name.get(name, (value, by_value.get(value, value)))
            if not name.startswith("TRIPUP_") and (value != ours or original is not None):
                environment[name] = original if value == ours else value
        try:
            self._server = server = Popen(self._command, stdin=PIPE, stdout=PIPE, env=environment, bufsize=0)
        except OSError as error:
            self._send(EXIT, os.fsencode(f"127 cannot start the MCP server {self._command[0]!r}: {error.strerror}"))
            return
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda number, _: server.send_signal(number))
        _thread.start_new_thread(self._hear_server, (server,))


if __name__ == "__main__":
    try:
        shim = Shim(sys.argv[1], sys.argv[2:])
    except (KeyError, ValueError, OSError):
        sys.exit("tripup: the run at TRIPUP_URL cannot be reached. If it has ended, unset that variable.")
    os._exit(shim.serve())
