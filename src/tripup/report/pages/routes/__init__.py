"""The routes of `tripup view`, a module for each job, and what they share."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from aiohttp import web

from tripup.config.gate import Gate
from tripup.errors import TripupError
from tripup.report.pages.served_project import ServedProject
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
            return work(Site(catalog, project=ServedProject(root, gate)))

    return await asyncio.to_thread(run)


async def page(request: web.Request, render: Callable[[Site], str | None]) -> web.Response:
    """Responds with the HTML that `render` returns, with a 404 page if that is None, or with a page for its error."""
    try:
        html = await with_site(request, render)
    except TripupError as error:
        return await error_page(request, "This page cannot be shown", error)
    if html:
        return web.Response(text=html, content_type="text/html")
    missing = await with_site(request, lambda site: site.render("missing.html"))
    return web.Response(text=missing, status=404, content_type="text/html")


async def error_page(request: web.Request, title: str, error: TripupError, back: str = "") -> web.Response:
    """Responds with a page that says what went wrong. `back` is the address of the page that the error is about."""
    html = await with_site(request, lambda site: site.render("error.html", title=title, error=str(error), back=back))
    return web.Response(text=html, status=409, content_type="text/html")


async def posted_form(request: web.Request, *names: str) -> dict[str, str]:
    """Returns the fields of a form that decides something.

    It takes only the form's own fields: with others, a job's proxy could take the request for a sign-in and let it by.
    """
    form = {name: str(value) for name, value in (await request.post()).items()}
    if form.keys() != set(names) or request.query:
        raise not_the_form()
    return form


def not_the_form() -> web.HTTPBadRequest:
    """Returns the response to a post that no page of tripup's could have sent."""
    return web.HTTPBadRequest(text="tripup: use the form on the page.")
