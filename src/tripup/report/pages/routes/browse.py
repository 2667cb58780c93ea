"""The pages that only read."""

from aiohttp import web

from tripup.report.pages.routes import page
from tripup.report.pages.site import PAGES, Site

routes = web.RouteTableDef()


@routes.get("/")
@routes.get("/index.html")
async def latest(request: web.Request) -> web.Response:
    def render(site: Site) -> str:
        runs = site.catalog.runs(with_trials=True)
        return site.run_page(runs[-1]) if runs else site.render("runs.html")

    return await page(request, render)


@routes.get("/run-{run}.html")
async def one_run(request: web.Request) -> web.Response:
    def render(site: Site) -> str | None:
        run = site.catalog.run(request.match_info["run"])
        return site.run_page(run) if run else None

    return await page(request, render)


@routes.get("/trial-{run}-{index:[0-9]{1,12}}.html")
async def one_trial(request: web.Request) -> web.Response:
    def render(site: Site) -> str | None:
        run = site.catalog.run(request.match_info["run"])
        trial = site.catalog.trial_at(request.match_info["run"], int(request.match_info["index"]))
        return site.trial_page(run, trial) if run and trial else None

    return await page(request, render)


@routes.get(f"/{{name:{'|'.join(PAGES)}}}.html")
async def listed_page(request: web.Request) -> web.Response:
    return await page(request, lambda site: site.render(f"{request.match_info['name']}.html"))
