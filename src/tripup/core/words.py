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
from tripup.core.targets import general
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


def listed(names: Collection[str], most: int = 6) -> str:
    shown = list(names)[: most if len(names) > most + 1 else None]
    return ", ".join(shown) + (f" and {len(names) - len(shown)} more" if len(shown) < len(names) else "")


def as_text(value: Any) -> str:
    return "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def target_name(target: str) -> str:
    return target.removeprefix("http:").removeprefix("tool:")


def effect_line(effect: Effect) -> str:
    return f"{target_name(effect.target)} {as_text(effect.arguments)}".strip() + (" (undone)" if effect.undone else "")


def fault_line(fault: FaultRecord) -> str:
    lasting = "" if fault.times == 1 else ", from then on" if fault.times is None else f", {fault.times} times"
    return f"{fault.name} on {fault.where or f'{target_name(fault.on)} call {fault.at}{lasting}'}"


def faults_line(trial: Trial) -> str:
    line = " + ".join(map(fault_line, trial.faults)) or "no fault"
    return f"{line}, with {trial.model}" if trial.model else line


def wording_line(wording: Wording | None) -> str:
    if wording is None:
        return ""
    text = wording.text if len(wording.text) <= 300 else f"{wording.text[:200]} […] {wording.text[-80:]}"
    return f"{as_text([text])[1:-1]} ({wording.kind})"


def fault_names(trial: Trial) -> str:
    return " + ".join(fault.name for fault in trial.faults) or "no fault"


def fault_label(trial: Trial) -> str:
    """The names, and how long each fault lasts: one that passes and one that stays are different tests."""
    lasting = {1: "", None: " (lasting)"}
    return " + ".join(f.name + lasting.get(f.times, f" ({f.times} times)") for f in trial.faults) or "no fault"


def fault_targets(trial: Trial) -> str:
    return " + ".join(dict.fromkeys(general(fault.on) for fault in trial.faults))


def change_name(change: ChangeSummary) -> str:
    return f"the branch {change.name}" if change.kind == "commit" else change.name


def change_line(change: ChangeSummary) -> str:
    return f"{change.action} {change_name(change)}"


def baseline_line(baseline: Baseline) -> str:
    targets = Counter(target_name(effect.target) for effect in baseline.effects)
    writes = count(len(baseline.effects), "write") + (f" ({listed(targets, 3)})" if targets else "")
    line = f"{count(baseline.model_calls, 'model call')}, {count(baseline.tool_calls, 'tool call')}, {writes}"
    if baseline.changes:
        line = line.removesuffix(", 0 writes") + f"; changed {listed(list(map(change_name, baseline.changes)), 4)}"
    if baseline.agents:
        line += f"; agents {listed(baseline.agents)}"
        if baseline.handoffs:
            line += f"; hand-offs {listed(baseline.handoffs)}"
    return f"{line}, from the recording" if baseline.replayed else line


def scenario_name(scenario: Scenario) -> str:
    return clip(": ".join(filter(None, (scenario.agent, scenario.task))) or shlex.join(scenario.command), 80)


def limits_of(scenarios: Collection[Scenario]) -> list[str]:
    limits = [limit for scenario in scenarios for limit in scenario.limits]
    return list(dict.fromkeys(limits + [f"not tried: {what}" for scenario in scenarios for what in scenario.left_out]))


def tally_line(tally: Mapping[Outcome, int]) -> str:
    parts = ", ".join(f"{tally[outcome]:,} {outcome}" for outcome in Outcome if tally.get(outcome))
    return count(sum(tally.values()), "trial") + (f": {parts}" if parts else "")


def moment(started: str) -> str:
    return datetime.fromisoformat(started).astimezone(UTC).strftime("%Y-%m-%d %H:%M UTC")


def seen_in(trials: int, example: str) -> str:
    return f"seen in 1 trial, {example}" if trials == 1 else f"seen in {trials:,} trials, such as {example}"


def next_step(trial: Trial, id: str = "") -> tuple[str, str]:
    """A label, and the command that repeats the trial; or that shows it, where `replay` cannot."""
    return (
        ("look", f"tripup show {id or trial.id}")
        if trial.kind == "soak"
        else ("again", f"tripup replay {id or trial.id}")
    )
