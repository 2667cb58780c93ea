"""A tripup.toml, collected as one test a trial."""

import itertools
import os
import shutil
import warnings
from collections.abc import Iterable, Iterator
from contextlib import AsyncExitStack
from typing import Any

import pytest

from tripup.config.load import cases_of, load_config
from tripup.core.events import Event, Notice, Planned, TrialFinished
from tripup.core.terminal import Style
from tripup.core.text import clip
from tripup.core.verdicts import Trial, failing_on
from tripup.engine.background import Background
from tripup.engine.context import open_context
from tripup.engine.loop import closing_events, opening_events, prepare_scenario, run_finished, run_started
from tripup.engine.scenario import PreparedScenario
from tripup.engine.settings import Settings, jobs_of
from tripup.engine.sweep import plan_of
from tripup.engine.trial import Sample, run_trial
from tripup.errors import TripupError
from tripup.faults.plan.spec import spell
from tripup.report import accepted, timeline
from tripup.report.gate import standing
from tripup.store.catalog.event_writer import EventWriter
from tripup.store.catalog.store import Catalog


class SweepCollector(pytest.File):
    """Under xdist each worker collects. One records the baseline, and the others wait and replay it."""

    def collect(self) -> Iterator[pytest.Item]:
        self.background, self._stack = Background().__enter__(), AsyncExitStack()
        self.config.add_cleanup(self._close)
        try:
            planned = self.background.wait_for(self._prepare())
        except TripupError as error:
            raise self.CollectError(f"tripup: {error}") from None
        has_several_tasks = len({prepared.job.task.text for prepared, _ in planned}) > 1
        for prepared, sample in planned:
            task = prepared.job.task.name or (clip(prepared.job.task.text, 40) if has_several_tasks else "")
            name = f"{f'{prepared.job.title} {task}'.strip()}[{spell(sample.entry.case)}]"
            yield TrialItem.from_parent(self, name=name, prepared=prepared, sample=sample)

    async def _prepare(self) -> list[tuple[PreparedScenario, Sample]]:
        root, option = self.path.parent, self.config.getoption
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
            yes=option("tripup_yes"),
        )
        self.accepted = accepted.load(root / config.gate.accepted)
        context = await self._stack.enter_async_context(open_context(root, settings))
        self._file = EventWriter(self._stack.enter_context(Catalog.open(root)), root)
        self._file(run_started(context, shared_run and f"pytest-{shared_run}"))
        planned, indexes = list[tuple[PreparedScenario, Sample]](), itertools.count()
        for job in context.held_out.jobs:
            prepared = await self._stack.enter_async_context(prepare_scenario(context, job))
            scenario, samples = plan_of(prepared, indexes)
            self._report(opening_events(prepared))
            self._stack.callback(lambda prepared=prepared: self._report(closing_events(prepared)))  # type: ignore[misc]
            self._file(Planned(scenario, []))
            planned += [(prepared, sample) for sample in samples]
        self._stack.callback(lambda: self._file(run_finished(context)))
        return planned

    def _report(self, events: Iterable[Event]) -> None:
        """Files the events, and shows each notice among pytest's warnings."""
        for event in events:
            self._file(event)
            if isinstance(event, Notice):
                with warnings.catch_warnings():
                    warnings.simplefilter("always")  # a project that turns warnings into errors must still collect
                    warnings.warn(f"tripup: {event.text}", stacklevel=1)

    async def try_out(self, prepared: PreparedScenario, sample: Sample) -> tuple[Trial, str]:
        trial, history = await run_trial(prepared, sample)
        trial = failing_on(prepared.context.settings.fail_on, trial)
        self._file(TrialFinished(trial, history))
        return trial, timeline.render(
            trial, history, prepared.baseline, Style(width=shutil.get_terminal_size().columns)
        )

    def _close(self) -> None:
        self.background.wait_for(self._stack.aclose())
        self.background.__exit__()


class TrialItem(pytest.Item):
    def __init__(self, *, prepared: PreparedScenario, sample: Sample, **options: Any) -> None:
        super().__init__(**options)
        self._prepared, self._sample = prepared, sample

    def runtest(self) -> None:
        sweep = self.parent
        assert isinstance(sweep, SweepCollector)
        trial, story = sweep.background.wait_for(sweep.try_out(self._prepared, self._sample))
        match standing(trial, sweep.accepted):
            case "accepted":
                pytest.xfail(f"{trial.outcome}, and accepted")
            case "inconclusive" if trial.findings[0].check != "never-fired":
                pytest.skip(f"inconclusive: {trial.findings[0].message}")
            case "failed" | "inconclusive":
                pytest.fail(story, pytrace=False)

    def reportinfo(self) -> tuple[os.PathLike[str], int, str]:
        return self.path, 0, self.name
