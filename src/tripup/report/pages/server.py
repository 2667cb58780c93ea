"""Serves the catalog on loopback, for `tripup view`. To add routes, write a module in routes/ and name it below."""

import asyncio
import importlib
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from tripup.config.gate import Gate
from tripup.core.text import printable
from tripup.errors import TripupError
from tripup.report.pages.routes import GATE, ROOT, page

# Each module has `routes`, a web.RouteTableDef. Every request to them passes through `_guard`.
ROUTES = ["browse", "rescues", "reviews", "agent_tools"]

_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")  # any port, for a forwarded one
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",  # each page holds the rest of its policy
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def application(root: Path, gate: Gate) -> web.Application:
    """Returns the web application for the project at `root`."""
    app = web.Application(middlewares=[_guard])
    app[ROOT] = root
    app[GATE] = gate
    app.on_response_prepare.append(_add_headers)
    for name in ROUTES:
        app.add_routes(importlib.import_module(f"tripup.report.pages.routes.{name}").routes)
    return app


@asynccontextmanager
async def serving(app: web.Application, ports: list[int]) -> AsyncIterator[str]:
    """Serves the application during the block, on the first of the ports that is free, and yields its address."""
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        for port in ports:
            try:
                await web.TCPSite(runner, "127.0.0.1", port).start()
                break
            except OSError as error:
                if port == ports[-1]:
                    raise TripupError(f"cannot listen on port {port} ({error.strerror}). Try another --port.") from None
        yield f"http://127.0.0.1:{runner.addresses[0][1]}/"
    finally:
        await asyncio.shield(runner.cleanup())


@web.middleware
async def _guard(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Refuses requests from other sites, which can point their own name at loopback, or post a form here.

    It also gives an unknown address a page, and turns into text an error that no page could be made for.
    """
    host = request.headers.get("Host", "")
    if not _OWN_HOST.fullmatch(host.lower()):
        raise web.HTTPForbidden(text="tripup view answers only as 127.0.0.1 or localhost.")
    origin = request.headers.get("Origin")
    is_plain_read = origin is None and request.method in ("GET", "HEAD")
    if not is_plain_read and origin != f"http://{host}":
        raise web.HTTPForbidden(text="tripup view takes requests only from its own pages.")
    try:
        return await handler(request)
    except web.HTTPNotFound:
        return await page(request, lambda site: None)
    except TripupError as error:
        raise web.HTTPConflict(text=f"tripup: {printable(str(error))}") from None


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
