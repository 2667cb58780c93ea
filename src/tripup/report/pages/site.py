"""Renders the pages. To add a section, write its template and name it in one of the lists below."""

import base64
import hashlib
from collections.abc import Iterable
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
from markupsafe import Markup

from tripup.config.gate import Threshold
from tripup.core import words
from tripup.core.findings import main_finding
from tripup.core.text import clip, count, printable
from tripup.core.verdicts import Outcome, Trial
from tripup.report import builds, drift, explanations, exploration, matrix, soak, tables
from tripup.report.accepted import Acceptances
from tripup.report.pages import drift_pictures, heat_map, side_by_side, trends
from tripup.report.pages.links import Links
from tripup.report.pages.rescues import Rescues
from tripup.report.pages.views import RunView, TrialView
from tripup.report.summary import summarize
from tripup.store.catalog.store import Catalog, Run

# Each is (name, title). Its template, run/NAME.html or trial/NAME.html, is given `site` and `view`, and may import
# parts.html. A section that renders as nothing is left out.
RUN_SECTIONS = [
    ("rescue", "Rescue"),
    ("phases", "The gate"),
    ("problems", "Problems"),
    ("exploration", "Exploration"),
    ("soak", "Soak"),
    ("heat-map", "Fault × step"),
    ("deviation", "Intent deviation"),
    ("agents", "Between agents"),
    ("review", "Review queue"),
    ("trends", "Across builds"),
    ("rates", "Rates"),
    ("trials", "Trials"),
    ("guard", "How far to trust this"),
    ("limits", "Inputs and limits"),
]
TRIAL_SECTIONS = [
    ("findings", "Findings"),
    ("diagnosis", "Diagnosis"),
    ("agents", "Between agents"),
    ("timeline", "Timeline"),
    ("ledger", "Ledger"),
    ("end-state", "End state"),
    ("deviation", "Intent deviation"),
    ("ending", "How it ended"),
]
PAGES = {"catalog": "Catalog", "runs": "Runs"}  # NAME.html, with a link in the top bar
STYLES = ["base.css", "run.css", "trial.css", "exploration.css", "soak.css", "drift.css"]
SCRIPTS = ["report.js"]  # never published, so no page may depend on one
SERVED_STYLES = ["rescue.css"]  # these, only under `tripup view`
SERVED_SCRIPTS = ["rescue.js", "agent-tools.js"]

MARK = '<meta name="generator" content="tripup">'
_HERE = Path(__file__).parent


class Section(NamedTuple):
    name: str
    title: str
    body: Markup


class Publication(NamedTuple):
    author: str
    date: str
    messages: bool


class Site:
    """The catalog as it is now. Make another to see later runs."""

    def __init__(
        self,
        catalog: Catalog,
        links: Links | None = None,
        *,
        accepted: Acceptances | None = None,
        thresholds: Iterable[Threshold] = (),
        served: bool = False,  # so a page may offer actions
        publication: Publication | None = None,
    ) -> None:
        self.catalog = catalog
        self.links = links or Links()
        self.accepted = accepted or {}
        self.thresholds = list(thresholds)
        self.served = served
        self.publication = publication
        self.longest_text = 20_000 if self.links.between_pages else 3_000
        self.style = _joined((*STYLES, *(SERVED_STYLES if served else ())))
        self.script = _joined(() if publication else (*SCRIPTS, *(SERVED_SCRIPTS if served else ())))

    @property
    def policy(self) -> str:
        """Whatever a template let through, no other script could run and no request could leave."""
        rules = ["default-src 'none'", "base-uri 'none'", "img-src data:", f"style-src {_hash(self.style)}"]
        rules += [f"script-src {_hash(self.script)}"] if self.script else []
        rules += ["connect-src 'self'", "form-action 'self'"] if self.served else ["form-action 'none'"]
        return "; ".join(rules)

    @cached_property
    def rescues(self) -> Rescues:
        return Rescues(self.catalog)

    @cached_property
    def trend(self) -> list[trends.Point]:
        return trends.points(self.catalog)

    @cached_property
    def matrix(self) -> list[matrix.MatrixRow]:
        return matrix.rows(builds.each(self.catalog))

    def render(self, template: str, **values: Any) -> Markup:
        return Markup(_environment().get_template(template).render(site=self, **values))

    def run_page(self, run: Run) -> str:
        view = RunView(self.catalog, summarize(self.catalog, run, self.accepted, self.thresholds))
        return self.render("run.html", view=view, timelines=[])

    def trial_page(self, run: Run, trial: Trial) -> str:
        return self.render("trial.html", view=TrialView(self.catalog, run, trial))

    def sections(self, view: RunView | TrialView) -> list[Section]:
        folder, listed = ("run", RUN_SECTIONS) if isinstance(view, RunView) else ("trial", TRIAL_SECTIONS)
        rendered = (Section(name, title, self.render(f"{folder}/{name}.html", view=view)) for name, title in listed)
        return [section for section in rendered if section.body.strip()]


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE / "templates"),
        autoescape=True,
        finalize=lambda value: value if isinstance(value, Markup) else printable(str(value)),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals.update(words=words, tables=tables, heat_map=heat_map, clip=clip, count=count)
    environment.globals.update(main_finding=main_finding, differences=side_by_side.differences)
    environment.globals.update(
        drift=drift, pictures=drift_pictures, exploration=exploration, soak=soak, explanations=explanations
    )
    environment.globals.update(OUTCOMES=list(Outcome), PAGES=PAGES, MARK=Markup(MARK))
    return environment


@cache
def _joined(names: tuple[str, ...]) -> Markup:
    return Markup("".join((_HERE / "static" / name).read_text(encoding="utf-8") for name in names))


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
