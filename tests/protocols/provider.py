"""A model provider on a loopback socket, made of nothing but the dialects."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from tripup.core.neutral import ModelRequest
from tripup.protocols import Dialect, detect


class Received(NamedTuple):
    dialect: Dialect
    request: ModelRequest
    path: str
    body: dict
    headers: dict
    raw: bytes


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        raw = self.rfile.read(int(self.headers["content-length"]))
        body = json.loads(raw)
        dialect = detect(self.path, body)
        request = dialect.read_request(self.path, body)
        self.server.seen.append(Received(dialect, request, self.path, body, dict(self.headers), raw))
        wire = self.server.answer(dialect, request)
        self.send_response(wire.status)
        for name, value in (*wire.headers, ("transfer-encoding", "chunked")):
            self.send_header(name, value)
        self.end_headers()
        framed = b"".join(b"%x\r\n%s\r\n" % (len(chunk), chunk) for chunk in wire.chunks if chunk)
        self.close_connection = self.server.abort
        self.wfile.write(framed + (b"" if self.server.abort else b"0\r\n\r\n"))

    def log_message(self, *args):
        pass


class Provider(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.seen = []
        self.abort = False

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def replies(self, reply):
        self.answer = lambda dialect, request: dialect.write_reply(request, reply)
