"""Makes the job in which an agent is given an incident's task."""

import hashlib
import os
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from msgspec.structs import replace

from tripup.config.schema import Agent, Config, Task
from tripup.core.incident import PRODUCTION, Incident
from tripup.core.values import canonical
from tripup.engine.context import Ask
from tripup.engine.settings import TASK_PLACE, Job, Settings
from tripup.errors import TripupError
from tripup.sandbox.support import detect, remedy
from tripup.store import incidents

_FROM_STDIN = ["sh", "-c", 'printf "%s\\n" "$0" | "$@"', TASK_PLACE]


def job_for(agent: Agent, incident: Incident) -> Job:
    """Returns the job that gives an agent the incident's turns, as `tripup run` gives it a task's."""
    first, *later = incident.turns
    job = Job(
        agent, Task(name=f"incident {incident.name}", text=first, turns=later, source=PRODUCTION), incident=incident
    )
    if job.runs_its_task:
        raise TripupError(
            "the task, which a stranger may have written, would be part of a script in this agent's command. "
            """Pass it as an argument of its own, as in: sh -c 'agent "$1"' sh {task}"""
        )
    # Not by the command, so that a saved case keeps its recording however the agent is given its task.
    job.id = hashlib.sha256(canonical([job.title, job.task.name]).encode()).hexdigest()[:8]
    return job


def as_typed(agent: Agent, incident: Incident) -> tuple[Agent, Incident]:
    """Takes the task out of a command that was typed with it.

    Where the user worded it otherwise than the trace, which may hold it inside a longer prompt, that wording stands.
    """
    typed = [word for word in agent.words[1:] if word in incident.turns] or _sentences(agent.words)[-1:]
    if not typed or any(TASK_PLACE in word for word in agent.words):
        return agent, incident
    if typed != incident.turns[:1]:
        incident = replace(incident, given=typed)
    return _with_place(agent, typed), incident


def with_saved_cases(settings: Settings, root: Path) -> Settings:
    """Returns the settings with a job for each saved case that is for one of their agents."""
    saved = incidents.load_all(root)
    agents: dict[str, Job] = {}
    for job in settings.jobs:
        if not job.agent.in_process:
            agents.setdefault(job.title, job)
    jobs = []
    for incident in saved:
        for job in agents.values():
            if incident.agent in ("", job.title, Job(replace(job.agent, name=""), job.task).title):
                own_task = [] if job.task.texts[0] else _sentences(job.agent.words)[-1:]
                jobs.append(job_for(_with_place(job.agent, own_task), incident))
    if jobs:
        try:
            check_containable(settings.config, settings.yes)
        except TripupError as error:
            raise TripupError(
                f"{incidents.FOLDER}/ holds a case for this agent, and {error}\n"
                "A run that names its faults or its tasks leaves the saved cases out."
            ) from None
    taken = {job.incident.name for job in jobs if job.incident}
    others = [incidents.file_of(incident) for incident in saved if incident.name not in taken]
    return replace(settings, jobs=[*settings.jobs, *jobs], cases_of_others=others if agents else [])


def check_containable(config: Config, yes: bool) -> None:
    """Raises TripupError unless the full sandbox is there, or the user has said in so many words to do without."""
    if config.sandbox == "off" and yes:
        return
    why = _why_no_sandbox(config)
    if why:
        raise cannot_contain(why, "Leave that out." if config.sandbox == "off" else remedy(detect()))


async def with_portable_mode_if_agreed(settings: Settings, ask: Ask) -> Settings:
    """Where the full sandbox is not there, asks whether to do without. Returns the settings that the answer gives."""
    why = _why_no_sandbox(settings.config)
    if not why or (settings.config.sandbox == "off" and settings.yes):
        return settings
    question = (
        f"There is no full sandbox: {why}. Writes by HTTP, by MCP and to the agent's own folder are still contained, "
        "but any other may be real. Does this agent write only in those ways?"
    )
    if not await ask(question):
        return settings
    return replace(settings, config=replace(settings.config, sandbox="off"), yes=True)


def _why_no_sandbox(config: Config) -> str:
    if config.sandbox == "off":
        return "--sandbox is off"
    support = detect()
    return support.no_overlay or support.no_interception


def cannot_contain(why: str, fix: str) -> TripupError:
    """Returns the error for a machine on which an incident's writes might be real."""
    return TripupError(
        f"no write may be real when a production incident is run, and that takes the full sandbox: {why}. {fix}\n"
        "If this agent writes only by HTTP, by MCP or to its own folder, pass both --sandbox off and --yes."
    )


def as_given(job: Job) -> Job:
    """Returns the job with the words that the user typed for its task, if they are not the trace's."""
    given = job.incident.given if job.incident else []
    if not given:
        return job
    if len(given) == 1 or job.agent.server:
        return replace(job, task=replace(job.task, text=given[0], turns=given[1:]))
    words = job.with_task(job.agent.words, TASK_PLACE)
    place = next(place for place, word in enumerate(words) if TASK_PLACE in word)
    agent = replace(job.agent, command=[*words[:place], *given[:-1], *words[place:]])
    return replace(job, agent=agent, task=replace(job.task, text=given[-1], turns=[]))


def through_stdin(job: Job) -> Job | None:
    """Returns the job with its turns as lines of standard input. None if its command says where the task goes."""
    agent = job.agent
    if agent.server or any(TASK_PLACE in word for word in agent.words):
        return None
    piped = replace(agent, command=[*_FROM_STDIN, *agent.words], name=job.title, resume="")
    return replace(job, agent=piped, task=replace(job.task, text="\n".join(job.task.texts), turns=[]))


def _sentences(words: Sequence[str]) -> list[str]:
    """Returns the arguments that read like a task. The value of an option such as `--system` or `-c` does not."""
    return [
        word
        for before, word in pairwise(words)
        if " " in word and not os.path.exists(word) and (not before.startswith("-") or _names_the_task(before))
    ]


def _names_the_task(option: str) -> bool:
    return option.lstrip("-") in ("", "task", "prompt", "p", "message", "query", "question", "input", "request")


def _with_place(agent: Agent, typed: Sequence[str]) -> Agent:
    """Returns the agent with `{task}` in place of the first of these arguments, and without the others."""
    if not typed:
        return agent
    words = [TASK_PLACE if word == typed[0] else word for word in agent.words if word == typed[0] or word not in typed]
    return replace(agent, command=words)
