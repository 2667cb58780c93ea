"""Opens the settings and services that all the scenarios of one run share."""

import os
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec
from dotenv import dotenv_values

from tripup.config.load import config_file, read_config
from tripup.config.schema import Agent, Config
from tripup.core import registry
from tripup.core.values import canonical
from tripup.engine.held_out import HeldOut
from tripup.engine.settings import Settings
from tripup.errors import TripupError
from tripup.proxy.certificates import Authority
from tripup.proxy.replayer import Budget
from tripup.proxy.routes import new_token
from tripup.proxy.upstream import Upstream
from tripup.review.grader import Grader
from tripup.review.judge.choice import Judges
from tripup.review.judge.replies import ReplyStore
from tripup.sandbox.process.in_process import InProcess
from tripup.sandbox.process.launcher import Launcher
from tripup.sandbox.support import SWITCHED_OFF, Support, detect
from tripup.store.recording.secret_forms import encoded
from tripup.store.recording.secret_rules import in_header, in_text
from tripup.store.recording.secrets import Secrets

Ask = Callable[[str], Awaitable[bool]]  # puts a question to a person


@dataclass(frozen=True)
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
    judges: Judges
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


def dotenv(folder: Path) -> dict[str, str]:
    """Returns the variables in a folder's .env, which the agent may load for itself.

    tripup must know its URLs to reroute them, and its keys to hide them. So it refuses a file that it cannot read.
    """
    path = folder / ".env"
    not_utf8 = TripupError(f"{path} is not UTF-8, so the keys in it could not be hidden. Save it as UTF-8.")
    try:
        found = dotenv_values(path, encoding="utf-8-sig") if path.is_file() else {}
    except UnicodeError:
        raise not_utf8 from None
    except OSError as error:
        raise TripupError(
            f"cannot read {path}, so the keys in it could not be hidden: {error.strerror}. Allow it to be read."
        ) from None
    if any("\0" in name for name in found):  # UTF-16 with no byte order mark is valid UTF-8
        raise not_utf8
    return {name: value for name, value in found.items() if value}


def secrets_of(root: Path, settings: Settings | None, environment: Mapping[str, str]) -> Secrets:
    """Returns the secrets in the environment, the .env files, the config and the commands, which no record may hold.

    With no settings, they are those of the folder's own config, from which a stored run gets its secrets back.
    """
    saved = dotenv(root)
    secrets = Secrets({**saved, **environment})
    secrets.notice_other_variables(saved)  # the agent may let the file win over the environment
    if settings is None:
        file = config_file(root)
        config = read_config(file) if file else Config()
        for agent in config.agent:
            secrets.notice_other_variables(dotenv(root / agent.cwd))
        _notice_config(secrets, config)
        return secrets
    _notice_config(secrets, settings.config)
    for job in settings.jobs:
        secrets.notice_variables(dotenv(root / job.agent.cwd))
        secrets.notice_variables(job.agent.env)
        _notice_agent(secrets, job.agent)
        headers = job.agent.server.headers if job.agent.server else {}
        secrets.notice_headers({name: text for name, text in headers.items() if "$" not in text})
    secrets.notice_command(settings.reset)
    secrets.notice_settings(in_text(encoded(canonical(msgspec.to_builtins(settings)))))
    return secrets


def _notice_config(secrets: Secrets, config: Config) -> None:
    """Learns the secrets of every agent in the config, since a run stores all of it."""
    for agent in config.agent:
        _notice_agent(secrets, agent)
    secrets.notice_command(config.verify)
    for task in config.task:
        secrets.notice_settings(in_text(encoded("\n".join(task.texts))))


def _notice_agent(secrets: Secrets, agent: Agent) -> None:
    secrets.notice_other_variables(agent.env)
    secrets.notice_command(agent.words)
    secrets.notice_command(agent.resume_words)
    if agent.server:
        for name, text in agent.server.headers.items():
            secrets.notice_settings(in_header(name, text))
        secrets.notice_settings(in_text(encoded(canonical([agent.server.url, agent.server.body]))))


@contextmanager
def _hidden_in_errors(secrets: Secrets) -> Iterator[None]:
    """Hides the secrets in the message of any TripupError, which may quote a command or what an agent sent."""
    try:
        yield
    except TripupError as error:
        error.args = tuple(secrets.hide_in(list(error.args)))
        vars(error).update(secrets.hide_in(vars(error)))
        raise


@asynccontextmanager
async def open_context(
    root: Path,
    settings: Settings,
    ask: Ask | None = None,
    environment: Mapping[str, str] | None = None,
    launcher: InProcess | None = None,
) -> AsyncIterator[RunContext]:
    """Opens the services of one run. `launcher` is given where the agent is a function in this process."""
    environment = dict(os.environ if environment is None else environment)
    if not root.is_dir():
        raise TripupError(f"the folder {root} does not exist.")
    registry.load_all(root / file for file in settings.config.plugins)
    grader = Grader.of(root, settings.config)
    if launcher and (settings.config.verify or settings.config.databases):
        raise TripupError("`verify` and `databases` need an agent that is a command, and this one is a function.")
    support = SWITCHED_OFF if launcher or settings.config.sandbox == "off" else detect()
    secrets = secrets_of(root, settings, environment)
    with (
        _hidden_in_errors(secrets),
        tempfile.TemporaryDirectory(prefix="tripup-") as folder,
        tempfile.TemporaryDirectory(prefix="tripup-", dir=support.layers or None) as layers,
    ):
        scratch = Path(folder)
        async with (
            launcher or Launcher(scratch / "runner", settings.at_once, [Path(layers)]) as starter,
            Upstream(environment) as upstream,
        ):
            budget = Budget(settings.token_budget, throttles=upstream.throttles)
            variables = {**dotenv(root), **environment}
            store = ReplyStore(root.absolute() / settings.recordings)
            yield RunContext(
                root=root.absolute(),
                settings=settings,
                environment=environment,
                scratch=scratch,
                launcher=starter,
                upstream=upstream,
                authority=Authority(scratch, environment),
                secrets=secrets,
                budget=budget,
                token=new_token(),
                ask=ask,
                grader=grader,
                judges=Judges(settings.judge, variables, store, upstream, budget, secrets, settings.model != "live"),
                support=support,
                layers=Path(layers),
            )
