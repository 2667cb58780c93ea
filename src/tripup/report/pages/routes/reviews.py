"""The route that settles a gray case."""

import threading

from aiohttp import web

from tripup.errors import TripupError
from tripup.report.pages.links import Links
from tripup.report.pages.routes import GATE, ROOT, error_page, not_the_form, posted_form, with_site
from tripup.report.pages.site import Site
from tripup.report.review_queue import ReviewCase, case_of
from tripup.report.review_session import FORGET, ReviewSession
from tripup.rescue.proposals import declared_name
from tripup.review.decisions import DECIDING_PATH, FAIL, PASS

routes = web.RouteTableDef()
_ONE_AT_A_TIME = threading.Lock()  # each decision rewrites the whole file


@routes.post(f"/{DECIDING_PATH}")
async def decide(request: web.Request) -> web.Response:
    """Records or drops a person's decision on a gray case, and redirects to its trial's page."""
    form = await posted_form(request, "run", "index", "by", "note", "verdict")
    if form["verdict"] not in (PASS, FAIL, FORGET) or not form["index"].isdecimal() or len(form["index"]) > 12:
        raise not_the_form()
    index = int(form["index"])

    def settle(site: Site) -> None:
        by = declared_name(form["by"])
        run = site.catalog.run(form["run"])
        session = ReviewSession(request.app[ROOT], request.app[GATE], by, site.catalog, run)
        with _ONE_AT_A_TIME:
            trial = site.catalog.trial_at(form["run"], index)
            case = case_of(trial, site.catalog.trials(form["run"])) if trial else None
            if case is None:
                raise TripupError("the catalog has no such gray case. Its run may have been pruned.")
            _decide_once(session, case, form["verdict"], form["note"].strip())

    address = Links().trial(form["run"], index)
    try:
        await with_site(request, settle)
    except TripupError as error:
        return await error_page(request, "Nothing was decided", error, back=address)
    raise web.HTTPSeeOther(address)


def _decide_once(session: ReviewSession, case: ReviewCase, verdict: str, note: str) -> None:
    """Decides a case, unless a decision that the page did not show stands. A form that is sent twice counts once."""
    decided = session.decided
    earlier = case.decision(decided)
    if verdict == FORGET:
        if earlier:
            session.decide(case, FORGET, "")
    elif earlier is None:
        session.decide(case, verdict, note)
    elif (earlier.verdict, earlier.by) != (verdict, session.by):
        raise TripupError(f"this case is already decided: {case.status_line(decided)}. Take that back first.")
