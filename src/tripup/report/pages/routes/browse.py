"""The routes of the pages that only read the catalog."""

from aiohttp import web

from tripup.report.pages.routes import page
from tripup.report.pages.site import PAGES, Site

routes = web.RouteTableDef()


@routes.get("/")
@routes.get("/index.html")
async def latest(request: web.Request) -> web.Response:
    """Serves the page of the latest run, or the empty list of runs if there is none."""

    def render(site: Site) -> str:
        runs = site.catalog.runs(with_trials=True)
        if not runs:
            return site.render("runs.html")
        return site.run_page(runs[-1])

    return await page(request, render)


@routes.get("/run-{run}.html")
async def one_run(request: web.Request) -> web.Response:
    """Serves the page of one run."""

    def render(site: Site) -> str | None:
        run = site.catalog.run(request.match_info["run"])
        if run is None:
            return None
        return site.run_page(run)

    return await page(request, render)


@routes.get("/trial-{run}-{index:[0-9]{1,12}}.html")
async def one_trial(request: web.Request) -> web.Response:
    """Serves the page of one trial."""

    def render(site: Site) -> str | None:
        run = site.catalog.run(request.match_info["run"])
        trial = site.catalog.trial_at(request.match_info["run"], int(request.match_info["index"]))
        if run is None or trial is None:
            return None
        return site.trial_page(run, trial)

    return await page(request, render)


@routes.get(f"/{{name:{'|'.join(PAGES)}}}.html")
async def listed_page(request: web.Request) -> web.Response:
    """Serves one of the pages that `PAGES` names."""
    return await page(request, lambda site: site.render(f"{request.match_info['name']}.html"))
