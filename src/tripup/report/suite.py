"""A published suite: tasks and faults that another team can include. It is data, and holds no command."""

from collections.abc import Callable, Iterator
from typing import Any

from tripup.core.values import canonical
from tripup.report.files import toml_value
from tripup.store.catalog.store import Catalog, Run

FORMAT = 1
MARK = "# Written by `tripup publish`."
Table = dict[str, Any]


def dumps(catalog: Catalog, runs: list[Run], scrub: Callable[[Any], Any]) -> str:
    tasks = {table["name"]: table for run in runs for table in _tasks(catalog, run)}
    faults = {canonical(table): table for run in runs for table in _faults(catalog, run)}
    lines = [MARK, f"format = {FORMAT}"]
    for kind, tables in (("task", tasks), ("fault", faults)):
        for table in map(scrub, tables.values()):
            lines += ["", f"[[{kind}]]", *(f"{key} = {toml_value(value)}" for key, value in table.items())]
    return "\n".join(lines) + "\n"


def _tasks(catalog: Catalog, run: Run) -> Iterator[Table]:
    declared = {task.get("text"): task for task in (job.get("task", {}) for job in run.settings.get("jobs", ()))}
    for scenario in catalog.scenarios(run.id):
        if scenario.task:
            task = declared.get(scenario.task, {})
            expect = {"expect": task["expect"]} if task.get("expect") else {}
            yield {"name": task.get("name") or scenario.task, "text": scenario.task, **expect}


def _faults(catalog: Catalog, run: Run) -> Iterator[Table]:
    """Named faults as they were written. A sweep's have no target, so that they fit another agent's calls."""
    cases = run.settings.get("cases") or (
        [{"name": fault.name, "times": fault.times, "options": fault.options}]
        for trial in catalog.trials(run.id)
        for fault in trial.faults
    )
    for case in cases:
        tables = list(map(_table, case))
        yield tables[0] if len(tables) == 1 else {"spec": " + ".join(map(_spelt, tables))}


def _table(spec: Table) -> Table:
    keys = {key: spec.get(key) for key in ("name", "on", "at", "agent")}
    keys |= {"times": spec.get("times", 1) or "forever", "expect": "|".join(spec.get("expect", ())) or None}
    keys |= spec.get("options", {}) | {"optional": True}  # another agent may make no such call
    return {key: value for key, value in keys.items() if value is not None}


def _spelt(table: Table) -> str:
    pairs = (f"{key}={value if isinstance(value, str) else canonical(value)}" for key, value in table.items())
    return ",".join(pairs).removeprefix("name=")
