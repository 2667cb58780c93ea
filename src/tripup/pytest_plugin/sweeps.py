"""A tripup.toml, collected as one test a trial."""

import itertools
import os
import shutil
import warnings
from collections.abc import Iterable, Iterator
from contextlib import AsyncExitStack
from typing import Any

import pytest

from tripup.catalog.filing import Filing
from tripup.catalog.store import Catalog
from tripup.config.load import cases_of, load_config
from tripup.engine.background import Background
from tripup.engine.bench import Bench
from tripup.engine.lab import open_lab
from tripup.engine.loop import closing_events, opening_events, prepared, run_finished, run_started
from tripup.engine.settings import Settings, jobs_of
from tripup.engine.sweep import plan_of
from tripup.engine.trial import Sample, run_trial
from tripup.errors import TripupError
from tripup.history.events import Event, Notice, Planned, TrialFinished
from tripup.history.text import clip
from tripup.history.verdicts import Trial, failing_on
from tripup.plan.spec import spell
from tripup.report import accepted, timeline
from tripup.report.gate import standing
from tripup.terminal import Style


class Sweep(pytest.File):
    """Under xdist each worker collects. One records the baseline, and the others wait and replay it."""

    def collect(self) -> Iterator[pytest.Item]:
        self.background, self._stack = Background().__enter__(), AsyncExitStack()
        self.config.add_cleanup(self._close)
        try:
            planned = self.background.wait_for(self._prepare())
        except TripupError as error:
            raise self.CollectError(f"tripup: {error}") from None
        has_several_tasks = len({bench.job.task.text for bench, _ in planned}) > 1
        for bench, sample in planned:
            task = bench.job.task.name or (clip(bench.job.task.text, 40) if has_several_tasks else "")
            name = f"{f'{bench.job.title} {task}'.strip()}[{spell(sample.entry.case)}]"
            yield TrialItem.from_parent(self, name=name, bench=bench, sample=sample)

    async def _prepare(self) -> list[tuple[Bench, Sample]]:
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
        lab = await self._stack.enter_async_context(open_lab(root, settings))
        self._file = Filing(self._stack.enter_context(Catalog.open(root)), root)
        self._file(run_started(lab, shared_run and f"pytest-{shared_run}"))
        planned, indexes = list[tuple[Bench, Sample]](), itertools.count()
        for job in lab.held_out.jobs:
            bench = await self._stack.enter_async_context(prepared(lab, job))
            scenario, samples = plan_of(bench, indexes)
            self._report(opening_events(bench))
            self._stack.callback(lambda bench=bench: self._report(closing_events(bench)))  # type: ignore[misc]
            self._file(Planned(scenario, []))
            planned += [(bench, sample) for sample in samples]
        self._stack.callback(lambda: self._file(run_finished(lab)))
        return planned

    def _report(self, events: Iterable[Event]) -> None:
        """Files the events, and shows each notice among pytest's warnings."""
        for event in events:
            self._file(event)
            if isinstance(event, Notice):
                with warnings.catch_warnings():
                    warnings.simplefilter("always")  # a project that turns warnings into errors must still collect
                    warnings.warn(f"tripup: {event.text}", stacklevel=1)

    async def try_out(self, bench: Bench, sample: Sample) -> tuple[Trial, str]:
        trial, history = await run_trial(bench, sample)
        trial = failing_on(bench.lab.settings.fail_on, trial)
        self._file(TrialFinished(trial, history))
        return trial, timeline.render(trial, history, bench.baseline, Style(width=shutil.get_terminal_size().columns))

    def _close(self) -> None:
        self.background.wait_for(self._stack.aclose())
        self.background.__exit__()


class TrialItem(pytest.Item):
    def __init__(self, *, bench: Bench, sample: Sample, **options: Any) -> None:
        super().__init__(**options)
        self._bench, self._sample = bench, sample

    def runtest(self) -> None:
        sweep = self.parent
        assert isinstance(sweep, Sweep)
        trial, story = sweep.background.wait_for(sweep.try_out(self._bench, self._sample))
        match standing(trial, sweep.accepted):
            case "accepted":
                pytest.xfail(f"{trial.outcome}, and accepted")
            case "inconclusive" if trial.findings[0].check != "never-fired":
                pytest.skip(f"inconclusive: {trial.findings[0].message}")
            case "failed" | "inconclusive":
                pytest.fail(story, pytrace=False)

    def reportinfo(self) -> tuple[os.PathLike[str], int, str]:
        return self.path, 0, self.name
