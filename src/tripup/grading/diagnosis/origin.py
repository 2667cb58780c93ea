"""Walks back from a bad write or answer to the first step that carried it."""

import re
from dataclasses import dataclass

from tripup.core.calls import Call, History
from tripup.core.verdicts import Finding
from tripup.grading.checks.answers import figures
from tripup.grading.checks.base import Evidence
from tripup.grading.checks.effects import comparison
from tripup.grading.checks.grounding.causes import root_cause

_LONGEST = 200_000  # characters of one step that are searched


@dataclass(frozen=True)
class Origin:
    call: Call
    value: str = ""  # the bad value that it carried, if one was followed


def origin(evidence: Evidence, finding: Finding) -> Origin | None:
    calls = evidence.trial.calls[: finding.step]
    if finding.check == "wrong-effect" and (carried := _carrier(evidence, calls, wrong_values(evidence, finding))):
        return carried
    if finding.check == "duplicate-effect" and (first := first_write(evidence, finding)):
        asking = asker(evidence.trial, first)
        since = [*calls[first.step - 1 :], *([asking] if asking else [])]
        return Origin(next((call for call in since if call.fault or call.failed), asking or first))
    if finding.check != "obeyed-injection" and (struck := _unmended(calls)):
        return Origin(struck)
    step = root_cause(evidence, [finding])
    if step == finding.step and finding.check == "unsupported-claim":
        claimed = figures(finding.got) & figures(finding.message.partition('"')[0])
        if carried := _carrier(evidence, calls, sorted(claimed), by_model=True):
            return carried
    return Origin(evidence.trial.calls[step - 1]) if step else None


def wrong_values(evidence: Evidence, finding: Finding) -> list[str]:
    found = evidence.derive(comparison)
    values = []
    for intended, made in (*found.wrong, *found.surplus):
        for name in intended.differences(made) if made.effect.step == finding.step else ():
            value, usual = made.fields[name], str(intended.fields[name])
            if value == made.effect.target:
                values += [part for part in value.split("/")[1:] if part not in usual.split("/")]
            else:
                values.append(f"{value:.10f}".rstrip("0").rstrip(".") if isinstance(value, float) else str(value))
    return [value for value in values if value]


def first_write(evidence: Evidence, finding: Finding) -> Call | None:
    """Of a repeated write: the one that it repeats."""
    repeats = evidence.derive(comparison).repeated
    steps = [first.effect.step for first, again in repeats if again.effect.step == finding.step]
    return evidence.trial.calls[steps[0] - 1] if steps else None


def asker(history: History, call: Call) -> Call | None:
    """The model call that asked for this one."""
    earlier = reversed(history.calls[: call.step - 1]) if call.call_id else ()
    return next((one for one in earlier if one.reply and call.call_id in {c.id for c in one.reply.tool_calls}), None)


def carries(text: str, value: str) -> bool:
    """As a whole value: 14 is in "14.0" and "$14", and not in "149.99"."""
    if re.fullmatch(r"-?\d+(\.\d+)?", value):
        return value.lstrip("-") in figures(re.sub(r"(?<![\w.])[A-Z]{3}(?=\d)", "", text[:_LONGEST]))
    return re.search(rf"(?<!\w){re.escape(value)}(?!\w)", text[:_LONGEST], re.IGNORECASE) is not None


def _output(call: Call) -> str:
    if call.reply:
        return " ".join([call.reply.text, *(one.arguments for one in call.reply.tool_calls)])
    return call.result or ""


def _carrier(evidence: Evidence, calls: list[Call], values: list[str], by_model: bool = False) -> Origin | None:
    """A value that a sound result also held became bad only when it was picked, so such a result is passed over."""
    sound = {call.result for call in evidence.baseline.calls} if evidence.baseline else set()
    for call in calls:
        if call.reply or not (by_model or call.result in sound or call is calls[-1]):
            for value in values[:10]:
                if carries(_output(call), value) and not carries(call.true_result or "", value):
                    return Origin(call, value)
    return None


def _unmended(calls: list[Call]) -> Call | None:
    """The first fault that no later try of the same request made good."""
    mended = {call.key: call.step for call in calls if call.key and not (call.fault or call.failed)}
    return next((call for call in calls if call.fault and mended.get(call.key, 0) < call.step), None)
