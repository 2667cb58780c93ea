"""Everything that a run is asked to do. It is stored with the run, so that any trial can be run again."""

import hashlib
import os
import re
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from tripup.config.schema import Agent, Config, Task
from tripup.core.incident import Incident
from tripup.core.text import clip
from tripup.core.values import canonical, field_name, leaves
from tripup.core.verdicts import FailedCase
from tripup.errors import TripupError, did_you_mean
from tripup.faults.plan.spec import Case
from tripup.protocols.loose_json import as_dict, as_list
from tripup.store.recording.secrets import HIDDEN, REFERENCE, Secrets

Named = TypeVar("Named", Agent, Task)
TASK_PLACE = "{task}"
_TAKES_CODE = re.compile(r"-[a-z]*[ce]|--eval|--command")
_APART = """Pass it as an argument of its own, as in: sh -c 'agent "$1"' sh {task}"""
DEFAULT_TOKEN_BUDGET = 1_000_000


class Job(Struct):
    """One agent on one task."""

    agent: Agent
    task: Task
    id: str = ""  # of its scenario, once `identity` has been asked; stored, so that a new key still finds the recording
    incident: Incident | None = None  # from production: its failures are run, and no sweep

    def __post_init__(self) -> None:
        if self.task.included and self.runs_its_task:
            raise TripupError(f"an included suite's task would be part of a script in this agent's command. {_APART}")

    @property
    def runs_its_task(self) -> bool:
        """Whether the command would run its task as code, so that only the user's own text may stand there."""
        words = [*self.agent.words, *self.agent.resume_words]
        as_code = any(TASK_PLACE in word and _TAKES_CODE.fullmatch(before) for before, word in pairwise(words))
        return as_code or bool(_TAKES_CODE.fullmatch(self.agent.words[-1]))

    def with_task(self, command: list[str], text: str) -> list[str]:
        """Returns the command with the text in place of `{task}`, or else as its last argument."""
        if self.agent.server:
            return command
        if any(TASK_PLACE in word for word in command):
            return [word.replace(TASK_PLACE, text) for word in command]
        return [*command, text] if text else command

    @property
    def command(self) -> list[str]:
        """The command for the task's first turn."""
        return self.with_task(self.agent.words, self.task.texts[0])

    @property
    def title(self) -> str:
        """The agent's name, or else that of its script or its program."""
        files = [os.path.basename(word) for word in self.agent.words if re.search(r"^\S+\.(py|[cm]?js|ts|sh)$", word)]
        return self.agent.name or next(iter(files), os.path.basename(self.agent.words[0]))

    @property
    def task_text(self) -> str:
        """The task. For a command that was given whole, it is the last argument that reads like a sentence."""
        sentences = [
            word for word in self.agent.words[1:] if " " in word and "\n" not in word and not os.path.exists(word)
        ]
        return "\n".join(self.task.texts) or next(reversed(sentences), "")

    @property
    def opening(self) -> str:
        """The task's first message, which is the one that gets reworded."""
        return self.task.texts[0] or self.task_text

    def reworded(self, text: str) -> "Job":
        """Returns this job with another text in place of its first message."""
        agent = self.agent
        task = self.task
        if not self.opening:
            raise TripupError("no argument of the command reads like a task. Give it in [[task]], or with --tasks.")
        if not task.texts[0]:  # the task is one of the command's own arguments
            agent = replace(agent, command=self._with_place(agent.words), resume=self._with_place(agent.resume_words))
        job = Job(agent, replace(task, text=text, turns=task.texts[1:]))
        if job.runs_its_task:
            raise TripupError(f"a reworded task would become part of a script in this agent's command. {_APART}")
        return job

    def _with_place(self, words: list[str]) -> list[str]:
        return [TASK_PLACE if word == self.opening else word for word in words]

    def identity(self, secrets: Secrets) -> str:
        """Returns the scenario's id, which is the same in another folder or machine, and under another Python.

        How it is made must never change: a scenario with a new id has no recording, and so writes for real.
        """
        if not self.id:
            agent = self.agent.name or [_portable(secrets.hide_for_id(word)) for word in self.agent.words]
            self.id = hashlib.sha256(canonical([agent, self.task.identity]).encode()).hexdigest()[:8]
        return self.id


def _portable(word: str) -> str:
    if word.startswith(("/", "./", "../")):
        word = os.path.basename(word.rstrip("/"))
    word = re.sub(r"^(.*/)?python[\d.]*$", "python", word)
    return re.sub(r"(127\.0\.0\.1|localhost):\d+", "loopback", word)


def _chosen(kind: str, known: Sequence[Named], names: list[str] | None) -> list[Named]:
    """Returns the agents or tasks with these names, or all of them if none is named."""
    for name in names or ():
        if all(item.name != name for item in known):
            hint = did_you_mean(name, [item.name for item in known if item.name])
            raise TripupError(f'--{kind}: the config has no {kind} named "{name}". {hint}')
    return [item for item in known if not names or item.name in names]


def jobs_of(
    config: Config, command: list[str], agents: list[str] | None = None, tasks: list[str] | None = None
) -> list[Job]:
    """Returns the jobs of a command, or with none, of the config's agents.

    A command is run as it was typed, unless it asks for the config's tasks. `tasks=[]` asks for them all.
    """
    chosen = _chosen("task", config.task, tasks)
    if command and not command[0]:
        raise TripupError('the command after -- is empty. Write it as you would type it: -- python agent.py "task"')
    if command:
        wants_tasks = tasks is not None or any(TASK_PLACE in word for word in command)
        if not (wants_tasks and chosen):
            chosen = [Task()]
        return [Job(Agent(command=command), task) for task in chosen]
    if not config.agent:
        raise TripupError(
            'no agent was given. Put its command after --, as in: tripup run -- python agent.py "task". '
            "Or name it in tripup.toml: `tripup init` writes one."
        )
    jobs = [
        Job(agent, task)
        for agent in _chosen("agent", config.agent, agents)
        for task in chosen or [Task()]
        if not task.agents or agent.name in task.agents
    ]
    if not jobs:
        raise TripupError("none of these tasks is for these agents. Check `agents` in each [[task]].")
    return jobs


class Settings(Struct, kw_only=True):
    """The jobs, the config and the options of one run. The names of its fields are stored."""

    jobs: list[Job]
    config: Config = field(default_factory=Config)
    cases: list[Case] = []  # none: the sweep
    recordings: str = "tripup-recordings"
    seed: int = 0
    exhaustive: bool = False
    quick: bool = False
    known_problems: list[list[FailedCase]] = []  # the cases of each; a quick plan has one of every problem
    plan_only: bool = False
    at_once: int | None = None
    timeout: float | None = None
    cold: bool = False
    model: Literal["live", "replay", "scripted"] = "live"
    token_budget: int = DEFAULT_TOKEN_BUDGET
    record: bool = False
    refresh_model: bool = False
    live_writes: bool = False
    reset: str = ""
    yes: bool = False
    repeat: int = 1
    models: list[str] = []
    executor: Literal["local", "ray"] = "local"
    shard: tuple[int, int] | None = None
    command: str = "run"  # of tripup, which made the run
    judge: str = ""  # "auto", "off" or a model's name; "" in a run from before there was a default, which means off
    reveal: bool = False  # run the held-out cases too
    cases_of_others: list[str] = []  # the files of the saved cases that are for no agent of this run

    @property
    def asks_everything(self) -> bool:
        """Whether a trial that has rejoined its baseline must still ask the model. Samples of a model must."""
        return self.exhaustive or self.repeat > 1

    def stored(self, secrets: Secrets) -> dict[str, Any]:
        """Returns the settings as the catalog keeps them, with each secret replaced by its variable."""
        config = replace(self.config, rescue=replace(self.config.rescue, webhook=""))  # its address is its password
        jobs = [replace(job, id=job.identity(secrets)) for job in self.jobs]
        plain = msgspec.json.decode(msgspec.json.encode(replace(self, jobs=jobs, config=config)))
        return dict(_with_texts(plain, secrets.as_references))

    @classmethod
    def restored(cls, stored: dict[str, Any], secrets: Secrets) -> "Settings":
        """Returns stored settings, with today's secrets filled in. Raises TripupError if one of them is not set."""
        is_older = not any("id" in as_dict(job) for job in as_list(stored.get("jobs")))  # and so has `${NAME}`
        filled = _with_texts(stored, secrets.from_variables if is_older else secrets.from_references)
        settings = msgspec.json.decode(msgspec.json.encode(filled), type=cls)
        # The config's other agents and tasks are not run.
        _check_filled(msgspec.to_builtins(replace(settings, config=replace(settings.config, agent=[], task=[]))))
        return settings


def _with_texts(value: Any, change: Callable[[str], str]) -> Any:
    """Returns a JSON value with each of its keys and strings changed."""
    if isinstance(value, dict):
        return {change(key): _with_texts(child, change) for key, child in value.items()}
    if isinstance(value, list):
        return [_with_texts(child, change) for child in value]
    return change(value) if isinstance(value, str) else value


def _check_filled(settings: dict[str, Any]) -> None:
    """Raises TripupError if the settings still name the variable of a secret. It says where each one stood."""
    places: dict[str, str] = {}  # by variable
    before = ""
    for path, value in leaves(settings):
        text = str(value)
        for name in REFERENCE.findall(text):
            place = f"{before} {text}" if before.startswith("-") else f"{field_name(path)}: {text}"
            places.setdefault(name, clip(REFERENCE.sub(HIDDEN, place), 100))
        before = text
    if places:
        lines = "".join(f"\n  {name}  for {place}" for name, place in places.items())
        raise TripupError(f"that run was given secrets, which are never stored. Set these, and try again:{lines}")
