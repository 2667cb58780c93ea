"""The Python API: `tripup run`, as a function."""

import os
import shlex
from collections.abc import Callable, Mapping, Sequence
from contextlib import aclosing
from pathlib import Path
from typing import Literal

from tripup.config.load import cases_of, load_config
from tripup.config.schema import Agent, Config, Task
from tripup.core.verdicts import Report
from tripup.engine.background import Background
from tripup.engine.context import open_context
from tripup.engine.incident.jobs import with_saved_cases
from tripup.engine.settings import Job, Settings, jobs_of
from tripup.engine.sweep import sweep
from tripup.errors import TripupError
from tripup.faults.plan.spec import parse_case
from tripup.report.known_problems import known_problems
from tripup.report.summary import heading, summarize
from tripup.sandbox.process.in_process import InProcess
from tripup.store.catalog.event_writer import EventWriter
from tripup.store.catalog.store import Catalog


def run(
    agent: str | Sequence[str | os.PathLike[str]] | Callable[[], object] | None = None,
    *,
    faults: str | Sequence[str] = (),
    name: str = "",
    cwd: str | os.PathLike[str] = ".",
    env: Mapping[str, str] | None = None,
    services: Sequence[str] = (),
    recordings: str | os.PathLike[str] | None = None,
    record: bool = False,
    model: Literal["live", "replay", "scripted"] = "live",
    seed: int = 0,
    timeout: float | None = None,
    exhaustive: bool = False,
    yes: bool = False,
    build: str | None = None,
    judge: str = "",
    sandbox: Literal["auto", "off"] | None = None,
    files: Literal["keep", "discard"] | None = None,
    verify: str | None = None,
    databases: Sequence[str] = (),
    quick: bool = False,
) -> Report:
    """Breaks an agent's model and tools, and reports what it did. The options are those of `tripup run`.

    `agent` is a command; or a function, sync or async, which runs in this process and returns its answer; or None
    for the agents in tripup.toml. `name` names its recording. `env` adds to this process's variables.
    Raises TripupError where the command line would exit 2.
    """
    root = Path(cwd).absolute()
    config = load_config(root)
    config.services += services
    config.databases += databases
    config.sandbox = sandbox or config.sandbox
    config.files = files or config.files
    if verify is not None:
        config.verify = verify
    launcher = None
    if callable(agent):
        jobs = [_function_job(agent, name)]
        launcher = InProcess(agent)
    else:
        jobs = _command_jobs(config, agent, name)
    specs = [faults] if isinstance(faults, str) else faults
    settings = Settings(
        jobs=jobs,
        config=config,
        cases=[parse_case(spec, "faults") for spec in specs] or cases_of(config),
        recordings=os.fspath(recordings or config.recordings),
        record=record,
        model=model,
        seed=seed,
        timeout=timeout or config.timeout,
        exhaustive=exhaustive,
        quick=quick,
        known_problems=known_problems(root, config.gate) if quick else [],
        yes=yes,
        cold=launcher is not None,
        judge=judge or config.judge,
    )
    if not specs:
        settings = with_saved_cases(settings, root)
    with Background() as background:
        return background.wait_for(_sweep_and_report(root, settings, env or {}, launcher, build))


def _function_job(function: Callable[[], object], name: str) -> Job:
    """Returns the job for an agent that is a function in this process."""
    name = name or getattr(function, "__qualname__", "")
    if not name or "<lambda>" in name:
        raise TripupError("this function has no name to tell its recording from another's. Pass name=.")
    return Job(Agent(command=[name], name=name, in_process=True), Task())


def _command_jobs(config: Config, command: str | Sequence[str | os.PathLike[str]] | None, name: str) -> list[Job]:
    """Returns the jobs for a command, or with no command, those for the agents of the config."""
    if not command:
        return jobs_of(config, [])
    words = shlex.split(command) if isinstance(command, str) else [str(word) for word in command]
    jobs = jobs_of(config, words)
    for job in jobs:
        job.agent.name = name
    return jobs


async def _sweep_and_report(
    root: Path, settings: Settings, env: Mapping[str, str], launcher: InProcess | None, build: str | None
) -> Report:
    """Runs the trials, files them in the catalog, and returns the report."""
    async with open_context(root, settings, environment={**os.environ, **env}, launcher=launcher) as context:
        with Catalog.open(root) as catalog:
            writer = EventWriter(catalog, root, build)
            async with aclosing(sweep(context)) as events:
                async for event in events:
                    writer(event)
            report = heading(catalog, summarize(catalog, writer.run))
            report.trials = list(catalog.trials(writer.run.id))
            return report
