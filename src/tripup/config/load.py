"""Finds and checks the config: tripup.toml, or `[tool.tripup]` in pyproject.toml."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

from tripup.config.gate import check_fail_on
from tripup.config.intent import Intent
from tripup.config.schema import Config
from tripup.config.tables import convert, parse_toml, read_text
from tripup.config.task_files import load_tasks
from tripup.core.registry import load_all
from tripup.errors import TripupError, did_you_mean
from tripup.faults.plan.spec import Case, check_target, from_table, parse_case, parse_outcomes

FILE = "tripup.toml"
_TRIPUP_KEY = re.compile(r"^[ \t\[]*tool\.tripup\b", re.MULTILINE)


def config_file(root: Path) -> Path | None:
    """Returns the file in `root` that holds the config, or None."""
    if (root / FILE).exists():
        return root / FILE
    project = root / "pyproject.toml"
    if project.is_file() and _has_tripup_table(read_text(project)):
        return project
    return None


def _has_tripup_table(text: str) -> bool:
    """Returns whether the text of a pyproject.toml defines `tool.tripup`."""
    if "tripup" not in text:
        return False
    try:
        tools = parse_toml(text, "pyproject.toml").get("tool")
    except TripupError:
        # A broken file that seems to hold the config is taken for it, so that loading it reports the mistake.
        return _TRIPUP_KEY.search(text) is not None
    return isinstance(tools, dict) and "tripup" in tools


def load_config(root: Path, file: Path | None = None) -> Config:
    """Reads and checks the config, and loads its plugins, task files and suites.

    With no config file, it returns the defaults.
    """
    file = file or config_file(root)
    if file is None:
        load_all([])
        return Config()
    config = read_config(file)
    load_all(root / plugin for plugin in config.plugins)
    config.task += load_tasks(root / path for path in config.task_files)
    for source in config.include:
        from tripup.config.include import load_suite

        suite = load_suite(root, source)
        cases_of(Config(fault=suite.fault), source)  # so that a mistake is reported under the suite's name
        config.task += suite.task
        config.fault += suite.fault
    _check(config, file.name)
    return config


def read_config(file: Path) -> Config:
    """Reads the config's own file, and nothing that it names."""
    text = read_text(file)
    table = parse_toml(text, file.name)
    if file.name == "pyproject.toml":
        table = table.get("tool", {}).get("tripup", {})
    return convert(table, Config, file.name, text)


def cases_of(config: Config, name: str = FILE) -> list[Case]:
    """Returns the case, which is one trial's faults, of each `[[fault]]` table.

    A table is one fault. With `spec` it may be several, as `--fault` takes them.
    """
    return [_case(table, f"{name}, fault {number}") for number, table in enumerate(config.fault, 1)]


def surprises_of(intent: Intent, name: str = FILE) -> list[Case]:
    """Returns the case of each `[[intent.surprise]]` table."""
    surprises = enumerate(intent.surprise, 1)
    return [_case(table, f"{name}, intent, surprise {number}", name="patch") for number, table in surprises]


def _case(table: dict[str, Any], where: str, **defaults: str) -> Case:
    if set(table) == {"spec"}:
        return parse_case(str(table["spec"]), where)
    return (from_table(defaults | table, where),)


def _check(config: Config, name: str) -> None:
    """Raises TripupError for the mistakes that the schema's types cannot catch. `name` is the file's."""
    cases_of(config, name)
    surprises_of(config.intent, name)
    _check_team(config, name)
    if config.timeout is not None and not config.timeout > 0:
        raise TripupError(f"{name}, timeout: give a number of seconds above 0.")
    check_fail_on(config.gate.fail_on or (), f"{name}, gate, fail_on")
    _check_targets(config, name)
    _check_names_are_unique(config, name)
    _check_tasks(config, name)


def _check_team(config: Config, name: str) -> None:
    for agent, text in config.team.items():
        if not (re.fullmatch(r"[\w-]+", agent) and text.strip()):
            raise TripupError(
                f'{name}, team, "{agent}": give a name of one word, and some text from its system prompt.'
            )


def _check_targets(config: Config, name: str) -> None:
    targets_by_key = {
        "reads": config.reads,
        "writes": config.writes,
        "idempotent": config.idempotent,
        "undo": [*config.undo, *config.undo.values()],
        "escalation, tools": config.escalation.tools,
        "approval, tools": config.approval.tools,
    }
    for key, targets in targets_by_key.items():
        for target in targets:
            check_target(target, f"{name}, {key}")


def _check_names_are_unique(config: Config, name: str) -> None:
    agents = [agent.name for agent in config.agent]
    tasks = [task.identity for task in config.task if task.identity]
    for kind, names in (("agent", agents), ("task", tasks)):
        repeated = [found for found, times in Counter(names).items() if times > 1]
        if repeated:
            called = f'named "{repeated[0]}"' if repeated[0] else "with no name"
            raise TripupError(f"{name}: there is more than one {kind} {called}. Give each its own `name`.")


def _check_tasks(config: Config, name: str) -> None:
    """Checks that the outcomes and the agents that each task names exist."""
    agents = [agent.name for agent in config.agent]
    for number, task in enumerate(config.task, 1):
        where = f"{name}, task {number}"
        parse_outcomes(task.expect, where)
        for agent in task.agents:
            if agent not in agents:
                raise TripupError(f'{where}: there is no agent named "{agent}". {did_you_mean(agent, agents)}')
