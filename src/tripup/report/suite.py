"""Writes a published suite: tasks and faults that another team can include. It is data, and holds no command."""

from collections.abc import Callable, Iterator
from typing import Any

from tripup.core.values import canonical
from tripup.report.files import toml_table
from tripup.store.catalog.store import Catalog, Run

FORMAT = 1
MARK = "# Written by `tripup publish`."
Table = dict[str, Any]


def dumps(catalog: Catalog, runs: list[Run], scrub: Callable[[Any], Any]) -> str:
    """Returns the tasks and the faults of these runs as TOML. Each table passes through `scrub`."""
    tasks = {table["name"]: table for run in runs for table in _tasks(catalog, run)}
    faults = {canonical(table): table for run in runs for table in _faults(catalog, run)}
    lines = [MARK, f"format = {FORMAT}"]
    for kind, tables in (("task", tasks), ("fault", faults)):
        for table in map(scrub, tables.values()):
            lines += ["", *toml_table(kind, table)]
    return "\n".join(lines) + "\n"


def _tasks(catalog: Catalog, run: Run) -> Iterator[Table]:
    declared_tasks = [job.get("task", {}) for job in run.settings.get("jobs", ())]
    by_text = {task.get("text"): task for task in declared_tasks}
    for scenario in catalog.scenarios(run.id):
        if not scenario.task:
            continue
        declared = by_text.get(scenario.task, {})
        table = {"name": declared.get("name") or scenario.task, "text": scenario.task}
        if declared.get("expect"):
            table["expect"] = declared["expect"]
        yield table


def _faults(catalog: Catalog, run: Run) -> Iterator[Table]:
    """Yields a table for each case that the user named, as it was written, or else for each fault of the sweep."""
    for case in run.settings.get("cases") or _swept_cases(catalog, run):
        tables = list(map(_fault_table, case))
        if len(tables) == 1:
            yield tables[0]
        else:
            yield {"spec": " + ".join(map(_as_spec, tables))}


def _swept_cases(catalog: Catalog, run: Run) -> Iterator[list[Table]]:
    """Yields each fault of a sweep as a case with no target, so that it fits another agent's calls."""
    for trial in catalog.trials(run.id):
        for fault in trial.faults:
            yield [{"name": fault.name, "times": fault.times, "options": fault.options}]


def _fault_table(spec: Table) -> Table:
    keys = {key: spec.get(key) for key in ("name", "on", "at", "agent")}
    keys |= {"times": spec.get("times", 1) or "forever", "expect": "|".join(spec.get("expect", ())) or None}
    keys |= spec.get("options", {}) | {"optional": True}  # another agent may make no such call
    return {key: value for key, value in keys.items() if value is not None}


def _as_spec(table: Table) -> str:
    """Returns a fault's table in the syntax of `--fault`."""
    pairs = []
    for key, value in table.items():
        text = value if isinstance(value, str) else canonical(value)
        pairs.append(f"{key}={text}")
    return ",".join(pairs).removeprefix("name=")
