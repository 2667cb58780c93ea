"""Collects a tripup.toml as one test a trial."""

import os
import shutil
import warnings
from collections.abc import Iterator
from contextlib import AsyncExitStack, aclosing
from typing import Any

import pytest

from tripup.config.load import cases_of, load_config
from tripup.core.events import BaselineReady, Event, Notice
from tripup.core.terminal import Style
from tripup.core.text import clip
from tripup.core.verdicts import Scenario
from tripup.engine.background import Background
from tripup.engine.context import open_context
from tripup.engine.incident.jobs import with_saved_cases
from tripup.engine.on_demand import OnDemandSweep, PendingTrial
from tripup.engine.settings import Settings, jobs_of
from tripup.errors import TripupError
from tripup.faults.plan.spec import format_case
from tripup.report import accepted, changed_writes, incidents, timeline
from tripup.report.gate import standing
from tripup.report.known_problems import known_problems
from tripup.store.catalog.event_writer import EventWriter
from tripup.store.catalog.store import Catalog


class SweepCollector(pytest.File):
    """Prepares the sweep of one tripup.toml, and makes a test of each of its trials.

    Under xdist each worker collects. One records the baseline, and the others wait and replay it.
    """

    def collect(self) -> Iterator[pytest.Item]:
        self.background = Background().__enter__()
        self._stack = AsyncExitStack()
        self._scenarios: dict[str, Scenario] = {}
        self.config.add_cleanup(self._close)
        try:
            trials = self.background.wait_for(self._plan())
        except TripupError as error:
            raise self.CollectError(f"tripup: {error}") from None
        jobs = [pending.prepared.job for pending in trials]
        has_several_tasks = len({job.task.text for job in jobs if not job.incident}) > 1
        for baseline in changed_writes.changed_baselines(self._scenarios.values()):
            yield ChangedWritesItem.from_parent(self, name=f"{baseline.name}[approved writes]", baseline=baseline)
        for pending in trials:
            yield TrialItem.from_parent(self, name=_test_name(pending, has_several_tasks), pending=pending)

    async def _plan(self) -> list[PendingTrial]:
        """Prepares every scenario of the config, and returns their trials. What it opens stays open until `_close`."""
        root = self.path.parent
        option = self.config.getoption
        config = load_config(root)
        shared_run = os.environ.get("PYTEST_XDIST_TESTRUNUID", "")[:12]
        if shared_run and option("tripup_record"):
            raise TripupError("--tripup-record would write once for each xdist worker. Record without -n.")
        settings = Settings(
            jobs=jobs_of(config, []),
            config=config,
            cases=cases_of(config),
            recordings=config.recordings,
            timeout=config.timeout,
            model=option("tripup_model"),
            record=option("tripup_record"),
            quick=option("tripup_quick"),
            known_problems=known_problems(root, config.gate, bool(shared_run)) if option("tripup_quick") else [],
            yes=option("tripup_yes"),
            judge=option("tripup_judge") or config.judge,
        )
        settings = with_saved_cases(settings, root)
        self.accepted = accepted.load(root / config.gate.accepted)
        context = await self._stack.enter_async_context(open_context(root, settings))
        self._writer = EventWriter(self._stack.enter_context(Catalog.open(root)), root)
        self.sweep = await self._stack.enter_async_context(aclosing(OnDemandSweep(context, self._report)))
        return await self.sweep.plan(f"pytest-{shared_run}" if shared_run else "")

    def _report(self, event: Event) -> None:
        """Files the event, and shows a notice among pytest's warnings."""
        self._writer(event)
        if isinstance(event, BaselineReady):
            self._scenarios[event.scenario.id] = event.scenario
        if isinstance(event, Notice):
            with warnings.catch_warnings():
                warnings.simplefilter("always")  # a project that turns warnings into errors must still collect
                warnings.warn(f"tripup: {event.text}", stacklevel=1)

    def _close(self) -> None:
        self.background.wait_for(self._stack.aclose())
        self.background.__exit__()


def _test_name(pending: PendingTrial, has_several_tasks: bool) -> str:
    job = pending.prepared.job
    if job.incident:
        return f"{job.title}[from production: {job.incident.name}]"
    task = job.task.name
    if not task and has_several_tasks:
        task = clip(job.task.text, 40)
    scenario = f"{job.title} {task}".strip()
    return f"{scenario}[{format_case(pending.sample.entry.case)}]"


class ChangedWritesItem(pytest.Item):
    """The test that fails for a baseline whose writes are not the approved ones."""

    def __init__(self, *, baseline: changed_writes.ChangedBaseline, **options: Any) -> None:
        super().__init__(**options)
        self._baseline = baseline

    def runtest(self) -> None:
        pytest.fail(f"{self._baseline.title}\n{changed_writes.text_of(self._baseline)}", pytrace=False)

    def reportinfo(self) -> tuple[os.PathLike[str], int, str]:
        return self.path, 0, self.name


class TrialItem(pytest.Item):
    """The test that runs one trial."""

    def __init__(self, *, pending: PendingTrial, **options: Any) -> None:
        super().__init__(**options)
        self._pending = pending

    def runtest(self) -> None:
        collector = self.parent
        assert isinstance(collector, SweepCollector)
        finished = collector.background.wait_for(collector.sweep.run(self._pending))
        trial = finished.trial
        match standing(trial, collector.accepted):
            case "accepted":
                pytest.xfail(f"{trial.outcome}, and accepted")
            case "inconclusive" if trial.findings[0].check != "never-fired" and not trial.incident:
                pytest.skip(f"inconclusive: {trial.findings[0].message}")
            case "failed" | "inconclusive":
                style = Style(width=shutil.get_terminal_size().columns)
                baseline = self._pending.prepared.baseline
                rendered = timeline.render(trial, finished.history, baseline, style)
                pytest.fail("\n".join([rendered, *incidents.console(trial, finished.history, style)]), pytrace=False)

    def reportinfo(self) -> tuple[os.PathLike[str], int, str]:
        return self.path, 0, self.name
