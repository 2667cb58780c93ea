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
    """Do the work in a thread, on the catalog as it is now."""
    root, gate = request.app[ROOT], request.app[GATE]

    def run() -> T:
        with Catalog.open(root) as catalog:
            known = accepted.load(root / gate.accepted)
            return work(Site(catalog, accepted=known, thresholds=gate.thresholds, served=True))

    return await asyncio.to_thread(run)


async def page(request: web.Request, render: Callable[[Site], str | None]) -> web.Response:
    """`render` gives None for what the catalog does not hold."""
    found = await with_site(request, render)
    text = found or await with_site(request, lambda site: site.render("missing.html"))
    return web.Response(text=text, status=200 if found else 404, content_type="text/html")
