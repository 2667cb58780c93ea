"""The routes that show real jobs, and the one route that decides a proposal."""

import asyncio
from urllib.parse import quote

from aiohttp import web

from tripup.errors import TripupError
from tripup.report.pages.routes import ROOT, error_page, not_the_form, page, posted_form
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


@routes.get("/waiting.html")
async def waiting_cards(request: web.Request) -> web.Response:
    """Serves the cards of those proposals, for the page to add."""
    return await page(request, lambda site: site.render("waiting.html"))


@routes.post(f"/{proposals.DECIDING_PATH}")
async def decide(request: web.Request) -> web.Response:
    """Records a person's answer to a proposal, and redirects to the job's page."""
    form = await posted_form(request, "id", "by", "answer")
    if form["answer"] not in _ANSWERS:
        raise not_the_form()
    answer = _ANSWERS[form["answer"]]
    try:
        arguments = form["id"], answer, form["by"], "the page"
        record, _, _ = await asyncio.to_thread(proposals.decide, request.app[ROOT], *arguments)
    except proposals.AlreadyDecided as closed:
        if (closed.decided.answer, closed.decided.by) == (answer, form["by"].strip()):  # as from a double click
            raise web.HTTPSeeOther(_job_page(closed.job)) from None
        return await error_page(request, "An earlier answer stands", closed, back=_job_page(closed.job))
    except TripupError as error:
        return await error_page(request, "Nothing was decided", error)
    raise web.HTTPSeeOther(_job_page(record.job))


def _job_page(job: str) -> str:
    return quote(f"rescue-{job}.html")
