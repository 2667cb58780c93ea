"""`tripup view` serves the catalog as web pages on this machine."""

import argparse
import asyncio
import webbrowser
from contextlib import suppress
from pathlib import Path

from tripup.cli.arguments import port
from tripup.cli.outputs import configured_gate
from tripup.report.pages import server
from tripup.store.catalog.store import Catalog

PORT = 7474


def configure(parser: argparse.ArgumentParser) -> None:
    """Adds the arguments of `tripup view`."""
    parser.add_argument("--port", type=port, help=f"on 127.0.0.1; 0 takes any (default: {PORT}, if it is free)")
    parser.add_argument("--open", action="store_true", help="open it in the browser")


def execute(args: argparse.Namespace) -> int:
    """Serves the pages until Ctrl-C."""
    root = Path.cwd()
    app = server.application(root, configured_gate(root))
    Catalog.open(root).close()  # so that a damaged one is reported here, and not in the browser

    async def serve() -> None:
        ports = [PORT, 0] if args.port is None else [args.port]  # the first that is free; 0 is any
        async with server.serving(app, ports) as url:
            print(f"The catalog is at {url} (Ctrl-C stops)", flush=True)
            if args.open:
                await asyncio.to_thread(webbrowser.open, url)
            await asyncio.Event().wait()

    with suppress(KeyboardInterrupt):
        asyncio.run(serve())
    return 0
