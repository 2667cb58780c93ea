"""Stands between an MCP client and its stdio server: `python -I -S shim.py NAME COMMAND...`.

It understands nothing, and imports next to nothing, since each trial starts it. Every line goes to the run behind a
letter that says where it came from, and the run's orders come back in the same way. The real server starts on an order.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import _thread
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from subprocess import Popen

# The letter that begins each line between the shim and the run.
HELLO = b"N"  # the shim's first line: the server's name and command
CLIENT = b"C"  # a line from the client, or for it
SERVER = b"S"  # a line from the server, or for it
LOG = b"L"  # a line for the server's standard error
START = b"G"  # the order to start the server
CLOSED = b"E"  # the client's input has ended, or the server's is to end
EXIT = b"X"  # the server's exit code, or the one that the shim is to exit with

_ENDLESS = 1 << 60  # bytes
_CHUNK = 1 << 16  # bytes


def address(url: str, control: str) -> tuple[tuple[str, int], bytes]:
    """Returns where the run listens, and the head of a request whose body and reply are both endless and unframed."""
    place, _, path = url.removeprefix("http://").partition("/")
    host, _, port = place.rpartition(":")
    return (host, int(port)), f"POST /{path}/{control} HTTP/1.0\r\nContent-Length: {_ENDLESS}\r\n\r\n".encode()


def given_environment() -> dict[str, str]:
    """Returns the environment that the process was started with, less the LC_CTYPE that Python may have added."""
    try:
        with open("/proc/self/environ", "rb") as file:
            had_locale = b"\0LC_CTYPE=" in b"\0" + file.read()
    except OSError:
        had_locale = True
    return {name: value for name, value in os.environ.items() if had_locale or name != "LC_CTYPE"}


def read_lines(fd: int) -> "Iterator[bytes]":
    """Yields the lines read from a descriptor, without their newlines.

    It is unbuffered, since the interpreter cannot end while a thread holds a buffered file.
    """
    parts: list[bytes] = []
    try:
        while chunk := os.read(fd, _CHUNK):
            *ends, rest = chunk.split(b"\n")
            for end in ends:
                yield b"".join([*parts, end])
                parts = []
            parts.append(rest)
    except OSError:
        return
    last = b"".join(parts)
    if last:
        yield last


def _write(fd: int, data: bytes) -> None:
    view = memoryview(data)
    try:
        while view:
            view = view[os.write(fd, view) :]
    except OSError:  # the reader is gone, as its own end of file will tell
        return


def _log(line: bytes) -> None:
    """Writes to standard error. It waits for room in `select`, where the virtual clock can see that it only waits."""
    import select

    select.select([], [2], [])
    _write(2, line)


class Shim:
    """Relays lines between an MCP client, the run and the real server."""

    def __init__(self, name: str, command: list[str]) -> None:
        self._command = command
        self._server: Popen[bytes] | None = None
        self._sending = _thread.allocate_lock()
        place, head = address(os.environ["TRIPUP_URL"], "mcp")
        self._run = _socket.socket()
        self._run.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
        self._run.connect(place)
        greeting = os.fsencode("\0".join([name, *command])).hex().encode()
        self._run.sendall(head + HELLO + greeting + b"\n")

    def serve(self) -> int:
        """Carries out the run's orders until it says to exit, or hangs up. Returns the exit code."""
        _thread.start_new_thread(self._forward_client, ())
        lines = read_lines(self._run.fileno())
        while next(lines, b"").strip():  # the head of the reply
            pass
        try:
            for line in lines:
                order = line[:1]
                content = line[1:]
                server_input = self._server.stdin if self._server else None
                if order == CLIENT:
                    _write(1, content + b"\n")
                elif order == LOG:
                    _log(content + b"\n")
                elif order == START:
                    self._start(content)
                elif order == SERVER and server_input and not server_input.closed:
                    _write(server_input.fileno(), content + b"\n")
                elif order == CLOSED and server_input:
                    server_input.close()
                elif order == EXIT:
                    return int(content)
            return 1
        finally:
            if self._server:
                self._server.kill()

    def _send(self, kind: bytes, content: bytes = b"") -> None:
        with self._sending:
            _write(self._run.fileno(), kind + content + b"\n")

    def _forward_client(self) -> None:
        for line in read_lines(0):
            self._send(CLIENT, line)
        self._send(CLOSED)

    def _forward_server(self, server: "Popen[bytes]") -> None:
        assert server.stdout
        for line in read_lines(server.stdout.fileno()):
            self._send(SERVER, line)
        code = server.wait()
        if code < 0:  # a signal, which is reported as a shell would
            code = 128 - code
        self._send(EXIT, b"%d" % code)

    def _start(self, order: bytes) -> None:
        """Starts the real server, with the variables that tripup changed put back.

        Otherwise the server's own calls would pass through the proxy, and count a second time.
        """
        import json
        import signal
        from subprocess import PIPE, Popen

        by_name, by_value = json.loads(order)
        environment = {}
        for name, value in given_environment().items():
            ours, original = by_name.get(name, (value, by_value.get(value, value)))
            if name.startswith("TRIPUP_"):
                continue
            if value != ours:  # the client has set it itself
                environment[name] = value
            elif original is not None:
                environment[name] = original
        try:
            self._server = server = Popen(self._command, stdin=PIPE, stdout=PIPE, env=environment, bufsize=0)
        except OSError as error:
            self._send(EXIT, os.fsencode(f"127 cannot start the MCP server {self._command[0]!r}: {error.strerror}"))
            return
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda number, _: server.send_signal(number))
        _thread.start_new_thread(self._forward_server, (server,))


if __name__ == "__main__":
    _signal.signal(_signal.SIGINT, _signal.SIG_DFL)  # or Ctrl-C would put our traceback in the agent's output
    try:
        shim = Shim(sys.argv[1], sys.argv[2:])
    except (KeyError, ValueError, OSError):
        sys.exit("tripup: the run at TRIPUP_URL cannot be reached. If it has ended, unset that variable.")
    os._exit(shim.serve())
