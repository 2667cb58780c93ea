"""Finds and checks the config: tripup.toml, or `[tool.tripup]` in pyproject.toml."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

from tripup.config.intent import Intent
from tripup.config.schema import Config
from tripup.config.tables import convert, parse_toml, read_text
from tripup.config.task_files import load_tasks
from tripup.core.registry import load_all
from tripup.errors import TripupError, did_you_mean
from tripup.faults.plan.spec import Case, check_target, from_table, outcomes, parse_case

FILE = "tripup.toml"


def config_file(root: Path) -> Path | None:
    if (root / FILE).exists():
        return root / FILE
    project = root / "pyproject.toml"
    return project if project.is_file() and "tool.tripup" in read_text(project) else None


def load_config(root: Path, file: Path | None = None) -> Config:
    """With no file, the defaults. It also loads the plugins that the file names."""
    file = file or config_file(root)
    if file is None:
        load_all([])
        return Config()
    text = read_text(file)
    table = parse_toml(text, file.name)
    if file.name == "pyproject.toml":
        table = table.get("tool", {}).get("tripup", {})
    config = convert(table, Config, file.name, text)
    load_all(root / plugin for plugin in config.plugins)
    config.task += load_tasks(root / path for path in config.task_files)
    for source in config.include:
        from tripup.config.include import load_suite

        suite = load_suite(root, source)
        cases_of(Config(fault=suite.fault), source)
        config.task += suite.task
        config.fault += suite.fault
    _check(config, file.name)
    return config


def cases_of(config: Config, name: str = FILE) -> list[Case]:
    """A `[[fault]]` table is one trial's fault. With `spec` it may be several, as `--fault` takes them."""
    return [_case(table, f"{name}, fault {number}") for number, table in enumerate(config.fault, 1)]


def surprises_of(intent: Intent, name: str = FILE) -> list[Case]:
    surprises = enumerate(intent.surprise, 1)
    return [_case(table, f"{name}, intent, surprise {number}", name="patch") for number, table in surprises]


def _case(table: dict[str, Any], where: str, **defaults: str) -> Case:
    return parse_case(str(table["spec"]), where) if set(table) == {"spec"} else (from_table(defaults | table, where),)


def _check(config: Config, name: str) -> None:
    cases_of(config, name)
    surprises_of(config.intent, name)
    if unfit := [agent for agent, text in config.team.items() if not (re.fullmatch(r"[\w-]+", agent) and text.strip())]:
        raise TripupError(f'{name}, team, "{unfit[0]}": give a name of one word, and some text from its system prompt.')
    if config.timeout is not None and not config.timeout > 0:
        raise TripupError(f"{name}, timeout: give a number of seconds above 0.")
    targets = {"reads": config.reads, "writes": config.writes, "undo": [*config.undo, *config.undo.values()]}
    targets |= {"escalation, tools": config.escalation.tools, "approval, tools": config.approval.tools}
    for key, named in targets.items():
        for target in named:
            check_target(target, f"{name}, {key}")
    agents = [agent.name for agent in config.agent]
    for kind, names in (("agent", agents), ("task", [task.identity for task in config.task])):
        if twice := [found for found, times in Counter(names).items() if times > 1 and (found or kind == "agent")]:
            called = f'named "{twice[0]}"' if twice[0] else "with no name"
            raise TripupError(f"{name}: there is more than one {kind} {called}. Give each its own `name`.")
    for number, task in enumerate(config.task, 1):
        outcomes(task.expect, f"{name}, task {number}")
        for agent in task.agents:
            if agent not in agents:
                raise TripupError(
                    f'{name}, task {number}: there is no agent named "{agent}". {did_you_mean(agent, agents)}'
                )
