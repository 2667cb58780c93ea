"""Runs the official conformance suite against two servers, directly and through tripup, and compares the results.

    python tests/proxy/mcp/conformance.py npx -y @modelcontextprotocol/conformance@0.1.16

The suite needs Node 22 or later. The servers do not pass all of it, so what counts is that no check changes.
"""

import contextlib
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

HERE = Path(__file__).parent.absolute()
# The reference server would listen on every interface.
ON_LOOPBACK = (
    "data:text/javascript,import{Server as S}from'net';const l=S.prototype.listen;"
    "S.prototype.listen=function(p,f){return l.call(this,p,'127.0.0.1',f)}"
)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextlib.contextmanager
def listening(command, port=None, **options):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL if port else subprocess.PIPE, **options) as process:
        try:
            port = port or int(process.stdout.readline())
            while process.poll() is None:
                with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()


def everything(folder):
    port, server = free_port(), HERE / "node_modules/.bin/mcp-server-everything"
    command = ["node", "--import", ON_LOOPBACK, server, "streamableHttp"]
    return listening(command, port, env=os.environ | {"PORT": str(port)}, stderr=subprocess.DEVNULL)


def python_sdk(folder):
    return listening([sys.executable, HERE / "programs/shop_server.py", folder, "http"], stderr=subprocess.DEVNULL)


def checks(suite, origin):
    with tempfile.TemporaryDirectory() as folder:
        command = [*suite, "server", "--url", f"{origin}/mcp", "--suite", "all", "--output-dir", folder]
        subprocess.run(command, capture_output=True, cwd=folder)
        return Counter(
            (re.sub(r"-\d{4}-.*", "", file.parent.name), check["id"], check["status"])
            for file in Path(folder).rglob("checks.json")
            for check in json.loads(file.read_text())
            if check["status"] != "INFO"
        )


def main(suite):
    differences = 0
    for server in (everything, python_sdk):
        with tempfile.TemporaryDirectory() as folder, server(folder) as origin:
            direct, port = checks(suite, origin), free_port()
            proxy = [sys.executable, "-m", "tripup", "proxy", "--port", str(port), "--upstream", origin]
            with listening(proxy, port, cwd=folder, stderr=subprocess.DEVNULL) as proxied_origin:
                proxied = checks(suite, proxied_origin)
        if not direct:
            sys.exit("The suite gave no result. It needs Node 22 or later.")
        print(f"{server.__name__}: {dict(Counter(status for _, _, status in direct.elements()))}")
        for side, only in (("directly", direct - proxied), ("through tripup", proxied - direct)):
            differences += len(only)
            for check in only:
                print(f"  only {side}: {' '.join(check)}")
    return 1 if differences else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]) if sys.argv[1:] else __doc__)
