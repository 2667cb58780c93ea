"""The routes that show real jobs, and the one route that decides a proposal."""

import asyncio
from urllib.parse import quote

from aiohttp import web

from tripup.errors import TripupError
from tripup.report.pages.routes import ROOT, page
from tripup.report.pages.site import Site
from tripup.rescue import proposals
from tripup.rescue.entries import Answer

routes = web.RouteTableDef()
_ANSWERS: dict[str, Answer] = {answer: answer for answer in ("approved", "denied", "made", "not-made")}


@routes.get("/rescues.html")
async def all_jobs(request: web.Request) -> web.Response:
    """Serves the list of real jobs."""
    return await page(request, lambda site: site.render("rescues.html"))


@routes.get("/rescue-{job}.html")
async def one_job(request: web.Request) -> web.Response:
    """Serves the page of one real job."""

    def render(site: Site) -> str | None:
        job = site.rescues.job(request.match_info["job"])
        if job is None:
            return None
        return site.render("rescue.html", job=job)

    return await page(request, render)


@routes.get("/waiting.json")
async def waiting(request: web.Request) -> web.Response:
    """Serves the ids of the proposals that wait for a decision, which the page polls."""
    found = await asyncio.to_thread(proposals.waiting, request.app[ROOT], [])
    return web.json_response([proposal.id for _, proposal in found])


@routes.post(f"/{proposals.DECIDING_PATH}")
async def decide(request: web.Request) -> web.Response:
    """Records a person's answer to a proposal, and redirects to the job's page.

    It takes only the form's own fields: with others, a job's proxy could take the request for a sign-in and let it by.
    """
    form = {name: str(value) for name, value in (await request.post()).items()}
    if form.keys() != {"id", "by", "answer"} or form["answer"] not in _ANSWERS or request.query:
        raise web.HTTPBadRequest(text="tripup: use the form on the page.")
    try:
        arguments = form["id"], _ANSWERS[form["answer"]], form["by"], "the page"
        record, _, _ = await asyncio.to_thread(proposals.decide, request.app[ROOT], *arguments)
    except TripupError as error:
        refusal = str(error)
        response = await page(request, lambda site: site.render("rescues.html", refusal=refusal))
        response.set_status(409)
        return response
    raise web.HTTPSeeOther(quote(f"rescue-{record.job}.html"))
