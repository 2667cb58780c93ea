"""Renders the pages. To add a section, write its template and name it in one of the lists below."""

import base64
import copy
import hashlib
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
from markupsafe import Markup

from tripup.core import words
from tripup.core.findings import main_finding
from tripup.core.text import clip, count, printable
from tripup.core.verdicts import Outcome, Trial
from tripup.report import (
    accepted,
    builds,
    drift,
    explanations,
    exploration,
    gate_phases,
    incidents,
    matrix,
    soak,
    tables,
)
from tripup.report.accepted import Acceptances
from tripup.report.build_history import BuildHistory
from tripup.report.comparison import outcome_note
from tripup.report.pages import drift_pictures, heat_map, run_list, side_by_side, trends
from tripup.report.pages.build_view import BuildView, JoinedCatalog, JoinedLinks
from tripup.report.pages.links import Links
from tripup.report.pages.rescues import Rescues
from tripup.report.pages.search_words import SearchWords
from tripup.report.pages.served_project import ServedProject
from tripup.report.pages.views import RunView, TrialView
from tripup.report.redaction import LEFT_OUT
from tripup.report.summary import summarize
from tripup.store.catalog.store import Catalog, Run

# Each is (name, title). Its template, run/NAME.html or trial/NAME.html, is given `site` and `view`, and may import
# parts.html. A section that renders as nothing is left out.
RUN_SECTIONS = [
    ("rescue", "Rescue"),
    ("phases", "The gate"),
    ("incidents", "From production"),
    ("changes", "Against earlier builds"),
    ("problems", "Problems"),
    ("exploration", "Exploration"),
    ("soak", "Soak"),
    ("heat-map", "Fault × step"),
    ("deviation", "Intent deviation"),
    ("agents", "Between agents"),
    ("review", "Review queue"),
    ("runs", "Runs"),
    ("trends", "Across builds"),
    ("rates", "Rates"),
    ("trials", "Trials"),
    ("guard", "How far to trust this"),
    ("limits", "Inputs and limits"),
]
TRIAL_SECTIONS = [
    ("incident", "From production"),
    ("findings", "Findings"),
    ("events", "Events"),
    ("review", "Review"),
    ("diagnosis", "Diagnosis"),
    ("agents", "Between agents"),
    ("timeline", "Timeline"),
    ("ledger", "Ledger"),
    ("end-state", "End state"),
    ("deviation", "Intent deviation"),
    ("ending", "How it ended"),
]
PAGES = {"catalog": "Catalog", "runs": "Runs"}  # NAME.html, with a link in the top bar
STYLES = ["base.css", "run.css", "trial.css", "exploration.css", "soak.css", "drift.css", "history.css"]
SCRIPTS = ["filter.js", "report.js", "copy.js"]  # never published, so no page may depend on one
SERVED_STYLES = ["rescue.css"]  # these, only under `tripup view`
SERVED_SCRIPTS = ["rescue.js", "review.js", "agent-tools.js"]

MARK = '<meta name="generator" content="tripup">'
_HERE = Path(__file__).parent


class Section(NamedTuple):
    """One rendered section of a run's or a trial's page."""

    name: str
    title: str
    body: Markup


class Publication(NamedTuple):
    """Who published a site and when, and whether it holds the text of messages."""

    author: str
    date: str
    messages: bool


class Site:
    """Renders the pages of one catalog. It caches what it reads, so make another to see later runs."""

    def __init__(
        self,
        catalog: Catalog,
        links: Links | None = None,
        *,
        project: ServedProject | None = None,  # under `tripup view`, whose pages offer actions
        publication: Publication | None = None,
    ) -> None:
        self.catalog = catalog
        self.links = links or Links()
        self.project = project
        self.served = project is not None
        self.thresholds = project.gate.thresholds if project else []
        self.publication = publication
        self.longest_text = 20_000 if self.links.between_pages else 3_000
        styles = list(STYLES)
        scripts = list(SCRIPTS)
        if self.served:
            styles += SERVED_STYLES
            scripts = SERVED_SCRIPTS + scripts  # rescue.js must see the page before copy.js changes it
        if publication:
            scripts = []
        self.style = _static_files(tuple(styles))
        self.script = _static_files(tuple(scripts))

    @cached_property
    def accepted(self) -> Acceptances:
        """The accepted failures. Only a page that needs them reads them, so a mistake in the file stops no other."""
        if self.project is None:
            return {}
        return accepted.load(self.project.root / self.project.gate.accepted)

    @cached_property
    def stylesheet(self) -> str:
        """The name of the file that a published site's pages share. It changes with its content, for caches."""
        return f"tripup-{hashlib.sha256(self.style.encode()).hexdigest()[:8]}.css"

    @property
    def policy(self) -> str:
        """The pages' Content Security Policy.

        Whatever a template let through, no other script could run and no request could leave.
        """
        styles = "'self' file:" if self.publication else _policy_hash(self.style)
        rules = ["default-src 'none'", "base-uri 'none'", "img-src data:", f"style-src {styles}"]
        if self.script:
            rules.append(f"script-src {_policy_hash(self.script)}")
        if self.served:
            rules += ["connect-src 'self'", "form-action 'self'"]
        else:
            rules.append("form-action 'none'")
        return "; ".join(rules)

    @cached_property
    def rescues(self) -> Rescues:
        """The project's real jobs."""
        return Rescues(self.catalog)

    @cached_property
    def history(self) -> BuildHistory:
        """What each case did in each build."""
        return BuildHistory.of(self.catalog)

    @cached_property
    def search_words(self) -> SearchWords:
        """The tools and the agents behind each target, by the latest baseline of each scenario."""
        runs = {case.trial.scenario: case.run for build in self.history.tested for case in build.tests.values()}
        return SearchWords(self.catalog.find_baseline(run, scenario) for scenario, run in runs.items())

    @cached_property
    def trend(self) -> list[trends.Point]:
        """The last few builds, newest first."""
        return trends.points(self.history)

    @cached_property
    def matrix(self) -> list[matrix.MatrixRow]:
        """What each fault did in each build. Real jobs are in the list of runs."""
        return matrix.rows(self.history, lambda trial: trial.kind != "rescue", split=True)

    def render(self, template: str, **values: Any) -> Markup:
        """Renders a template, which is given this object as `site`."""
        return Markup(_environment().get_template(template).render(site=self, **values))

    def run_page(self, run: Run) -> str:
        """Returns the HTML of a run's page."""
        view = RunView(self.catalog, summarize(self.catalog, run, self.accepted, self.thresholds), self.history)
        return self.render("run.html", view=view, timelines=[])

    def build_page(self, build: builds.Build) -> str:
        """Returns the HTML of a page with all that is known of a build. That may be the page of one of its runs."""
        catalog = JoinedCatalog(self.catalog, self.history.standing(build))
        if catalog.adds_nothing:
            return self.run_page(catalog.sources[0])
        view = BuildView(catalog, summarize(catalog, catalog.joined, self.accepted, self.thresholds), self.history)
        site = copy.copy(self)
        site.links = JoinedLinks(self.links, catalog)
        return site.render("run.html", view=view, timelines=[])

    def home_page(self) -> str:
        """Returns the HTML of the build that was tested last, or else of the latest real job."""
        if not self.history.builds:
            return self.render("runs.html")
        run = builds.last_test_run(self.catalog)
        build = self.history.builds[run.build]
        return self.build_page(build) if build.tests else self.run_page(run)

    def run_lines(self, runs: list[Run]) -> list[run_list.RunLine]:
        """Returns the lines of a list of these runs."""
        return run_list.lines(self.catalog, runs, self.accepted, self.thresholds)

    def trial_page(self, run: Run, trial: Trial) -> str:
        """Returns the HTML of a trial's page."""
        return self.render("trial.html", view=TrialView(self.catalog, run, trial))

    def sections(self, view: RunView | TrialView) -> list[Section]:
        """Renders the sections of a run's or a trial's page, and returns those that are not empty."""
        if isinstance(view, RunView):
            folder = "run"
            listed = [(name, title) for name, title in RUN_SECTIONS if view.has_section(name)]
            if view.summary.real_job and not view.is_sweep:  # its verdict and its timeline say what went wrong
                listed = [(name, title) for name, title in listed if name != "problems"]
        else:
            folder = "trial"
            listed = TRIAL_SECTIONS
        rendered = (Section(name, title, self.render(f"{folder}/{name}.html", view=view)) for name, title in listed)
        return [section for section in rendered if section.body.strip()]


def _as_printable(value: object) -> str:
    """Makes the control characters visible in a value that a template prints, unless it is markup already."""
    if isinstance(value, Markup):
        return value
    return printable(str(value))


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE / "templates"),
        autoescape=True,
        finalize=_as_printable,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals.update(words=words, tables=tables, heat_map=heat_map, clip=clip, count=count)
    environment.globals.update(
        main_finding=main_finding, outcome_note=outcome_note, differences=side_by_side.differences
    )
    environment.globals.update(
        drift=drift, pictures=drift_pictures, exploration=exploration, soak=soak, explanations=explanations
    )
    environment.globals.update(gate_phases=gate_phases, incidents=incidents, LEFT_OUT=LEFT_OUT)
    environment.globals.update(OUTCOMES=list(Outcome), PAGES=PAGES, MARK=Markup(MARK))
    environment.filters.update(effect_line=words.effect_line)
    return environment


@cache
def _static_files(names: tuple[str, ...]) -> Markup:
    return Markup("".join((_HERE / "static" / name).read_text(encoding="utf-8") for name in names))


def _policy_hash(text: str) -> str:
    digest = hashlib.sha256(text.encode()).digest()
    return f"'sha256-{base64.b64encode(digest).decode()}'"
