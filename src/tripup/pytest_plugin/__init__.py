"""The pytest plugin. It is loaded in every pytest run, so it imports the engine only when asked to."""

import itertools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from tripup.core.verdicts import Trial


def pytest_addoption(parser: pytest.Parser) -> None:
    """Adds tripup's options to pytest's command line."""
    group = parser.getgroup("tripup")
    group.addoption("--tripup", action="store_true", help="collect each tripup.toml that is found as a sweep")
    group.addoption(
        "--tripup-model", choices=("live", "replay", "scripted"), default="live", help="as `tripup run --model`"
    )
    group.addoption("--tripup-quick", action="store_true", help="as `tripup run --quick`")
    group.addoption("--tripup-record", action="store_true", help="record anew; each baseline's writes are real")
    group.addoption("--tripup-judge", metavar="MODEL", default="", help="as `tripup run --judge`")
    group.addoption("--tripup-yes", action="store_true", help="as `tripup run --yes`")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    """Collects a tripup.toml, but only on request, by --tripup or by its path: a sweep runs the agent for real once."""
    if file_path.name == "tripup.toml" and (parent.config.getoption("tripup") or parent.session.isinitpath(file_path)):
        from tripup.pytest_plugin.sweeps import SweepCollector

        return SweepCollector.from_parent(parent, path=file_path)
    return None


@pytest.fixture
def under_fault(request: pytest.FixtureRequest) -> Callable[..., "Trial"]:
    """`under_fault(function, "rate-limit,on=model,at=2")` runs the function under that fault, and returns the trial.

    The test fails if the trial is inconclusive, as when the fault never fires. It also fails if the function's
    writes with no fault are not the approved ones. Keywords go to `tripup.run`.
    """
    config = request.config
    uses = itertools.count(1)  # each use in a test is a scenario of its own

    def trial_of(function: Callable[[], object], fault: str, **options: Any) -> "Trial":
        from tripup.api import run
        from tripup.errors import TripupError
        from tripup.report import changed_writes

        __tracebackhide__ = True
        test_name = request.node.nodeid.rpartition("/")[2].replace(".py::", " ")
        defaults = {
            "name": f"{test_name} {next(uses)}",
            "cwd": config.rootpath,
            "recordings": request.path.parent / "tripup-recordings",
            "model": config.getoption("tripup_model"),
            "record": config.getoption("tripup_record"),
            "judge": config.getoption("tripup_judge"),
            "yes": config.getoption("tripup_yes"),
        }
        try:
            report = run(function, faults=fault, **defaults | options)
        except TripupError as error:
            raise pytest.fail.Exception(f"tripup: {error}", pytrace=False) from None
        for baseline in changed_writes.changed_baselines(report.scenarios):
            pytest.fail(f"tripup: {baseline.title}\n{changed_writes.text_of(baseline)}", pytrace=False)
        trials = report.trials
        if len(trials) > 1:
            choices = "\n  ".join(trial.spec for trial in trials)
            pytest.fail(f"tripup: {fault} fits several calls. Name one of:\n  {choices}", pytrace=False)
        if trials[0].passed is None:
            pytest.fail(f"tripup: inconclusive: {trials[0].findings[0].message}", pytrace=False)
        return trials[0]

    return trial_of
