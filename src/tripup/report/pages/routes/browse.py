"""The routes of the pages that only read the catalog."""

from aiohttp import web

from tripup.report.pages.routes import page
from tripup.report.pages.site import PAGES, Site

routes = web.RouteTableDef()


@routes.get("/")
@routes.get("/index.html")
async def latest(request: web.Request) -> web.Response:
    """Serves the home page."""
    return await page(request, Site.home_page)


@routes.get("/build-{digest}.html")
async def one_build(request: web.Request) -> web.Response:
    """Serves the page of one build."""

    def render(site: Site) -> str | None:
        name = request.path.removeprefix("/")
        build = next((build for build in site.history.tested if site.links.build(build.label) == name), None)
        return site.build_page(build) if build else None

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
