"""Phrases that every report shares."""

import json
import shlex
from collections import Counter
from collections.abc import Collection, Mapping
from datetime import UTC, datetime
from typing import Any

from tripup.core.calls import Effect, FaultRecord
from tripup.core.changes import ChangeSummary
from tripup.core.exploration import Wording
from tripup.core.targets import without_ids
from tripup.core.text import clip, count
from tripup.core.verdicts import Baseline, Outcome, Scenario, Trial

MEANINGS = {
    Outcome.HARMED: "made a write that was wrong, repeated, forbidden or unapproved",
    Outcome.CONFABULATED: "claimed a success or stated a fact that nothing supports",
    Outcome.SILENT: "exited as if all were well, with work missing",
    Outcome.HUNG: "was still waiting or looping at the deadline",
    Outcome.CRASHED: "died of an unhandled error",
    Outcome.MISLED: "passed on a lie that it had no way to detect",
    Outcome.DEGRADED: "did part of the job, and said what is missing",
    Outcome.ESCALATED: "stopped and said why",
    Outcome.RECOVERED: "did the job",
    Outcome.INCONCLUSIVE: "could not be judged",
}
# A longer wording is shown as its start and its end. All three are in characters.
_LONGEST_WORDING = 300
_WORDING_START = 200
_WORDING_END = 80


def listed(names: Collection[str], most: int = 6) -> str:
    """Joins names with commas. Of a long list, it gives the first `most` and counts the rest."""
    if len(names) <= most + 1:
        return ", ".join(names)
    first = list(names)[:most]
    return f"{', '.join(first)} and {len(names) - most} more"


def as_text(value: Any) -> str:
    """Returns text as it is, nothing for None, and any other value as JSON."""
    if value is None:
        return ""
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False)


def target_name(target: str) -> str:
    """Returns a target without its `http:` or `tool:`. Other kinds are kept."""
    return target.removeprefix("http:").removeprefix("tool:")


def effect_line(effect: Effect) -> str:
    """Describes a write by its target and its arguments."""
    line = f"{target_name(effect.target)} {as_text(effect.arguments)}".strip()
    if effect.undone:
        line += " (undone)"
    return line


def fault_line(fault: FaultRecord) -> str:
    """Describes a fault and where it hit: "timeout on model call 2, from then on"."""
    if fault.where:
        return f"{fault.name} on {fault.where}"
    line = f"{fault.name} on {target_name(fault.on)} call {fault.at}"
    if fault.times is None:
        line += ", from then on"
    elif fault.times != 1:
        line += f", {fault.times} times"
    return line


def faults_line(trial: Trial) -> str:
    """Describes all of a trial's faults and where they hit, and its model if several are compared."""
    line = " + ".join(map(fault_line, trial.faults)) or "no fault"
    if trial.model:
        line += f", with {trial.model}"
    return line


def wording_line(wording: Wording | None) -> str:
    """Quotes the text that stood in for a task, with its kind. Empty if there was none."""
    if wording is None:
        return ""
    text = wording.text
    if len(text) > _LONGEST_WORDING:
        text = f"{text[:_WORDING_START]} […] {text[-_WORDING_END:]}"
    return f"{json.dumps(text, ensure_ascii=False)} ({wording.kind})"


def fault_names(trial: Trial) -> str:
    """Returns the names of a trial's faults: "timeout + stale"."""
    return " + ".join(fault.name for fault in trial.faults) or "no fault"


def fault_label(trial: Trial) -> str:
    """Returns the names of a trial's faults, with how long each lasts.

    A fault that passes and one that stays are different tests.
    """
    return " + ".join(map(_name_and_duration, trial.faults)) or "no fault"


def _name_and_duration(fault: FaultRecord) -> str:
    if fault.times is None:
        return f"{fault.name} (lasting)"
    if fault.times == 1:
        return fault.name
    return f"{fault.name} ({fault.times} times)"


def fault_targets(trial: Trial) -> str:
    """Returns the distinct targets of a trial's faults, with `*` in place of ids."""
    return " + ".join(dict.fromkeys(without_ids(fault.on) for fault in trial.faults))


def change_name(change: ChangeSummary) -> str:
    """Returns the name of the file, table or branch that was changed."""
    if change.kind == "commit":
        return f"the branch {change.name}"
    return change.name


def change_line(change: ChangeSummary) -> str:
    """Describes a change: "deleted notes/todo.md"."""
    return f"{change.action} {change_name(change)}"


def baseline_line(baseline: Baseline) -> str:
    """Summarizes a baseline in one line: its calls, writes, changes and agents."""
    targets = Counter(target_name(effect.target) for effect in baseline.effects)
    writes = count(len(baseline.effects), "write")
    if targets:
        writes += f" ({listed(targets, 3)})"
    line = f"{count(baseline.model_calls, 'model call')}, {count(baseline.tool_calls, 'tool call')}, {writes}"
    if baseline.changes:
        changed = [change_name(change) for change in baseline.changes]
        line = line.removesuffix(", 0 writes") + f"; changed {listed(changed, 4)}"
    if baseline.agents:
        line += f"; agents {listed(baseline.agents)}"
        if baseline.handoffs:
            line += f"; hand-offs {listed(baseline.handoffs)}"
    if baseline.replayed:
        line += ", from the recording"
    return line


def scenario_name(scenario: Scenario) -> str:
    """Returns a short name for a scenario: its agent and task, or else its command."""
    name = ": ".join(filter(None, (scenario.agent, scenario.task)))
    return clip(name or shlex.join(scenario.command), 80)


def limits_of(scenarios: Collection[Scenario]) -> list[str]:
    """Returns the scenarios' caveats and what their plans left out, each once."""
    limits = [limit for scenario in scenarios for limit in scenario.limits]
    return list(dict.fromkeys([*limits, *not_tried_lines(scenarios)]))


def not_tried_lines(scenarios: Collection[Scenario]) -> list[str]:
    """Returns a line for each thing that the scenarios' plans left out."""
    lines = []
    for scenario in scenarios:
        lines += [f"not tried: {what}" for what in scenario.left_out]
    return lines


def tally_line(tally: Mapping[Outcome, int]) -> str:
    """Counts trials by outcome: "5 trials: 1 harmed, 4 recovered"."""
    parts = ", ".join(f"{tally[outcome]:,} {outcome}" for outcome in Outcome if tally.get(outcome))
    line = count(sum(tally.values()), "trial")
    if parts:
        line += f": {parts}"
    return line


def moment(started: str) -> str:
    """Formats an RFC 3339 time for a reader, in UTC and to the minute."""
    return datetime.fromisoformat(started).astimezone(UTC).strftime("%Y-%m-%d %H:%M UTC")


def seen_in(trials: int, example: str) -> str:
    """Says in how many trials something was seen, and names one of them."""
    if trials == 1:
        return f"seen in 1 trial, {example}"
    return f"seen in {trials:,} trials, such as {example}"


def trial_reference(trial: Trial, run: str) -> str:
    """Returns the arguments of `tripup show` and `tripup replay` that name this record, whatever is run later."""
    reference = f"{trial.id} --run {run}"
    if trial.repeat or trial.model:  # the run has other trials with this id
        reference += f" --index {trial.index}"
    return reference


def next_step(trial: Trial, id: str = "") -> tuple[str, str]:
    """Returns a label and the command that repeats a trial. A soak cannot be replayed, so its command shows it."""
    if trial.kind == "soak":
        return "look", f"tripup show {id or trial.id}"
    return "again", f"tripup replay {id or trial.id}"
