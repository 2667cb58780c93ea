"""Shows a run's progress on the console while it is under way."""

import sys
from itertools import cycle
from typing import TYPE_CHECKING, TextIO

from tripup.core import words
from tripup.core.events import BaselineReady, Event, Explored, Notice, Planned, RunFinished, RunStarted, TrialFinished
from tripup.core.terminal import Style, say
from tripup.core.text import count
from tripup.core.verdicts import Scenario

if TYPE_CHECKING:
    from rich.progress import Progress


class ProgressPrinter:
    """An event handler that prints notes, baselines and plans, and draws a progress bar.

    The bar goes to standard error, and only on a terminal. Close the watcher when the run ends.
    """

    def __init__(self, out: TextIO) -> None:
        self._out = out
        self._bar: Progress | None = None
        self._has_several_scenarios = False
        self._models = cycle([""])  # each scenario has one baseline for each model, in this order
        self._total = 0
        self._done = 0
        self._failed = 0

    def __call__(self, event: Event) -> None:
        match event:
            case Notice(text):
                self._print(sys.stderr, "note", text)
            case RunStarted():
                self._models = cycle(event.settings.get("models") or [""])
                self._has_several_scenarios = len(event.settings.get("jobs", ())) > 1
            case BaselineReady(scenario):
                self._print_baseline(scenario)
            case Planned():
                self._add_plan(event)
            case TrialFinished(trial):
                self._done += 1
                self._failed += trial.passed is False
            case Explored() | RunFinished():
                self._total = self._done
        self._draw()

    def close(self) -> None:
        """Removes the bar. A later event draws it again, if trials remain."""
        if self._bar:
            self._bar.stop()
            self._bar = None

    def _print_baseline(self, scenario: Scenario) -> None:
        prefix = ""
        if self._has_several_scenarios:
            prefix += f"{words.scenario_name(scenario)}: "
        model = next(self._models)
        if model:
            prefix += f"{model}: "
        self._print(self._out, "baseline", prefix + words.baseline_line(scenario.baseline))

    def _add_plan(self, plan: Planned) -> None:
        trials = plan.budget or len(plan.trials)
        self._total += trials
        text = count(trials, "trial")
        if plan.title:
            text = f"{plan.title}: {text}"
        elif plan.budget:
            text = f"up to {text}"
        self._print(self._out, "plan", text)
        if plan.estimate and plan.estimate.calls:
            self._print(self._out, "estimate", plan.estimate.line)

    def _print(self, stream: TextIO, label: str, text: str) -> None:
        self.close()
        say(stream, [Style.of(stream).field(label, text, indent=0, longest=4000)])

    def _draw(self) -> None:
        if self._done >= self._total or not sys.stderr.isatty():
            self.close()  # the engine may have a question to ask before the next scenario
            return
        self._bar = self._bar or _start_bar(self._done, self._total)
        failed = f"{self._failed} failed" if self._failed else ""
        self._bar.update(self._bar.task_ids[0], completed=self._done, total=self._total, description=failed)


def _start_bar(done: int, total: int) -> "Progress":
    from rich import progress  # slow to import, and a pipe has no use for it
    from rich.console import Console

    bar = progress.Progress(
        "trials   ",
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(compact=True),
        "left",
        progress.TextColumn("{task.description}", style="red"),
        console=Console(stderr=True),
        transient=True,
        refresh_per_second=4,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    bar.add_task("", total=total, completed=done)
    bar.start()
    return bar
