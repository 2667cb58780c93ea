"""The routes of `tripup view`, a module for each job, and what they share."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from aiohttp import web

from tripup.config.gate import Gate
from tripup.report import accepted
from tripup.report.pages.site import Site
from tripup.store.catalog.store import Catalog

T = TypeVar("T")
ROOT = web.AppKey("root", Path)
GATE = web.AppKey("gate", Gate)


async def with_site(request: web.Request, work: Callable[[Site], T]) -> T:
    """Runs `work` in a thread, on a `Site` for the catalog as it stands, and returns its result."""
    root = request.app[ROOT]
    gate = request.app[GATE]

    def run() -> T:
        with Catalog.open(root) as catalog:
            acceptances = accepted.load(root / gate.accepted)
            return work(Site(catalog, accepted=acceptances, thresholds=gate.thresholds, served=True))

    return await asyncio.to_thread(run)


async def page(request: web.Request, render: Callable[[Site], str | None]) -> web.Response:
    """Responds with the HTML that `render` returns, or with a 404 page if it returns None."""
    html = await with_site(request, render)
    if html:
        return web.Response(text=html, content_type="text/html")
    missing = await with_site(request, lambda site: site.render("missing.html"))
    return web.Response(text=missing, status=404, content_type="text/html")
