"""`tripup webmcp URL` offers a web page's WebMCP tools as a stdio MCP server."""

import argparse
import re
import sys

from tripup.cli.arguments import seconds
from tripup.cli.mcp import exec_server
from tripup.errors import TripupError
from tripup.proxy.mcp.discovery import find_run


def configure(parser: argparse.ArgumentParser) -> None:
    """Adds the arguments of `tripup webmcp`."""
    parser.add_argument("url", metavar="URL", help="the page, on https or localhost")
    parser.add_argument("--browser", metavar="PROGRAM", default="", help="default: Chromium or Chrome on the PATH")
    parser.add_argument("--profile", metavar="DIR", default="", help="keep cookies here, to stay signed in")
    parser.add_argument("--headed", action="store_true", help="show the window")
    parser.add_argument(
        "--no-sandbox",
        action="store_true",
        help="turn off the browser's own sandbox, for a container that cannot run it",
    )
    parser.add_argument(
        "--wait",
        metavar="SECONDS",
        type=seconds,
        default=10.0,
        help="how long to wait for the page's first tool, and for the answer of one that was withdrawn (default: 10)",
    )


def execute(args: argparse.Namespace) -> int:
    """Opens the page in a browser, and serves its tools until the client hangs up."""
    if not re.match(r"(https?://[^/\s]|file:///)", args.url):
        raise TripupError(f'"{args.url}" is not the URL of a page. Write it whole, as in http://localhost:3000/')
    run_url = find_run()
    if run_url:  # behind the shim, a trial starts no browser unless it must
        exec_server([sys.executable, "-m", "tripup", "webmcp", *sys.argv[2:]], "", run_url)
    import asyncio

    from tripup.cli.webmcp_bridge.browser import Options, find_browser
    from tripup.cli.webmcp_bridge.server import Bridge

    options = Options(find_browser(args.browser), args.profile, args.headed, not args.no_sandbox)

    async def serve() -> None:
        await Bridge(args.url, options, args.wait).serve()

    asyncio.run(serve())
    return 0
