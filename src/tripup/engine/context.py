"""Opens the settings and services that all the scenarios of one run share."""

import os
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from dotenv import dotenv_values

from tripup.core import registry
from tripup.core.verdicts import Trial
from tripup.engine.held_out import HeldOut
from tripup.engine.settings import Settings
from tripup.errors import TripupError
from tripup.grading.checks.base import Evidence
from tripup.proxy.certificates import Authority
from tripup.proxy.replayer import Budget
from tripup.proxy.routes import new_token
from tripup.proxy.upstream import Upstream
from tripup.review.case import Mask
from tripup.review.grader import NO_EXPECTATION, Expectation, Grader
from tripup.sandbox.process.in_process import InProcess
from tripup.sandbox.process.launcher import Launcher
from tripup.sandbox.support import SWITCHED_OFF, Support, detect
from tripup.store.recording.secrets import Secrets

Ask = Callable[[str], Awaitable[bool]]  # puts a question to a person


@dataclass
class RunContext:
    """The settings and services of one invocation of tripup. `open_context` makes it."""

    root: Path
    settings: Settings
    environment: Mapping[str, str]
    scratch: Path
    launcher: Launcher | InProcess
    upstream: Upstream
    authority: Authority
    secrets: Secrets
    budget: Budget
    token: str
    ask: Ask | None
    grader: Grader
    support: Support  # which of the sandbox's mechanisms are in use
    layers: Path  # holds the changed files of each run

    @property
    def shared(self) -> list[Path]:
        """tripup's own folders that an agent must reach as they are."""
        return [self.scratch, *([self.launcher.private] if isinstance(self.launcher, Launcher) else [])]

    @cached_property
    def held_out(self) -> HeldOut:
        """Which tasks and faults this run leaves out, so that nobody tunes the agent to them."""
        return HeldOut(self.settings)

    async def grade(
        self, evidence: Evidence, name: str, expectation: Expectation = NO_EXPECTATION, mask: Mask = str
    ) -> Trial:
        """Grades a history, and asks the judge about it if that is needed. The judge spends of the run's budget."""
        trial = self.grader.grade(evidence, name, expectation, mask)
        if not (trial.needs_review and self.grader.judge):
            return trial
        tokens = await self.grader.judge.consult(self.upstream, self.budget.limit - self.budget.tokens)
        self.budget.tokens += tokens
        return self.grader.grade(evidence, name, expectation, mask)


def dotenv(folder: Path) -> dict[str, str]:
    """What the agent may load for itself. tripup must know its URLs to reroute them, and its keys to hide them."""
    try:
        found = dotenv_values(folder / ".env", encoding="utf-8-sig") if (folder / ".env").is_file() else {}
    except (OSError, UnicodeError):
        return {}
    return {name: value for name, value in found.items() if value}


def secrets_of(root: Path, settings: Settings | None, environment: Mapping[str, str]) -> Secrets:
    secrets = Secrets({**dotenv(root), **environment})
    for job in settings.jobs if settings else ():
        secrets.notice_variables(dotenv(root / job.agent.cwd))
        secrets.notice_variables(job.agent.env)
        headers = job.agent.server.headers if job.agent.server else {}
        secrets.notice_headers({name: text for name, text in headers.items() if "$" not in text})
    return secrets


@asynccontextmanager
async def open_context(
    root: Path,
    settings: Settings,
    ask: Ask | None = None,
    environment: Mapping[str, str] | None = None,
    launcher: InProcess | None = None,
) -> AsyncIterator[RunContext]:
    environment = dict(os.environ if environment is None else environment)
    if not root.is_dir():
        raise TripupError(f"the folder {root} does not exist.")
    registry.load_all(root / file for file in settings.config.plugins)
    variables, offline = {**dotenv(root), **environment}, settings.model != "live"
    grader = Grader.of(root, settings.config, settings.judge, variables, settings.recordings, offline)
    if launcher and (settings.config.verify or settings.config.databases):
        raise TripupError("`verify` and `databases` need an agent that is a command, and this one is a function.")
    support = SWITCHED_OFF if launcher or settings.config.sandbox == "off" else detect()
    with (
        tempfile.TemporaryDirectory(prefix="tripup-") as folder,
        tempfile.TemporaryDirectory(prefix="tripup-", dir=support.layers or None) as layers,
    ):
        scratch = Path(folder)
        async with (
            launcher or Launcher(scratch / "runner", settings.at_once, [Path(layers)]) as starter,
            Upstream(environment) as upstream,
        ):
            yield RunContext(
                root.absolute(),
                settings,
                environment,
                scratch,
                starter,
                upstream,
                Authority(scratch, environment),
                secrets_of(root, settings, environment),
                Budget(settings.token_budget),
                new_token(),
                ask,
                grader,
                support,
                Path(layers),
            )
