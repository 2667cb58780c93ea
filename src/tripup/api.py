"""The Python API: `tripup run`, as a function."""

import os
import shlex
from collections.abc import Callable, Mapping, Sequence
from contextlib import aclosing
from pathlib import Path
from typing import Literal

from tripup.config.load import cases_of, load_config
from tripup.config.schema import Agent, Task
from tripup.core.verdicts import Report
from tripup.engine.background import Background
from tripup.engine.context import open_context
from tripup.engine.settings import Job, Settings, jobs_of
from tripup.engine.sweep import sweep
from tripup.errors import TripupError
from tripup.faults.plan.spec import parse_case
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
) -> Report:
    """Break an agent's model and tools, and report what it did. The options are those of `tripup run`.

    `agent` is a command; or a function, sync or async, which runs in this process and returns its answer; or None
    for the agents in tripup.toml. `name` names its recording. `env` adds to this process's variables.
    Raises TripupError where the command line would exit 2.
    """
    root = Path(cwd).absolute()
    config = load_config(root)
    config.services += services
    config.databases += databases
    config.sandbox, config.files = sandbox or config.sandbox, files or config.files
    config.verify = config.verify if verify is None else verify
    launcher = None
    if callable(agent):
        name = name or getattr(agent, "__qualname__", "<")
        if "<lambda>" in name or name == "<":
            raise TripupError("this function has no name to tell its recording from another's. Pass name=.")
        launcher, jobs = InProcess(agent), [Job(Agent(command=[name], name=name, in_process=True), Task())]
    else:
        jobs = jobs_of(config, shlex.split(agent) if isinstance(agent, str) else [str(word) for word in agent or ()])
        for job in jobs if agent else ():
            job.agent.name = name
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
        yes=yes,
        cold=launcher is not None,
        judge=judge or config.judge,
    )

    async def work() -> Report:
        async with open_context(
            root, settings, environment={**os.environ, **(env or {})}, launcher=launcher
        ) as context:
            with Catalog.open(root) as catalog:
                filing = EventWriter(catalog, root, build)
                async with aclosing(sweep(context)) as events:
                    async for event in events:
                        filing(event)
                report = heading(catalog, summarize(catalog, filing.run))
                report.trials = list(catalog.trials(filing.run.id))
                return report

    with Background() as background:
        return background.wait_for(work())
