"""Walks back from a bad write or answer to the first step that carried it."""

import re
from dataclasses import dataclass

from tripup.core.calls import Call, History
from tripup.core.neutral import ModelReply
from tripup.core.verdicts import Finding
from tripup.grading.checks import possible_duplicate
from tripup.grading.checks.answers import figures
from tripup.grading.checks.base import Evidence
from tripup.grading.checks.effects import compare_writes
from tripup.grading.checks.grounding.causes import root_cause

_MAX_SEARCHED = 200_000  # characters of one step
_MAX_VALUES_TRACED = 10


@dataclass(frozen=True)
class Origin:
    """The call at which a failure began."""

    call: Call
    value: str = ""  # the bad value that it carried, if one was followed


def find_origin(evidence: Evidence, finding: Finding) -> Origin | None:
    """Returns the first call that carried the finding's bad value, or else the one where things began to go wrong."""
    calls = evidence.trial.calls[: finding.step]
    if finding.check == "wrong-effect":
        carrier = _first_carrier(evidence, calls, wrong_values(evidence, finding))
        if carrier:
            return carrier
    if finding.check == "duplicate-effect":
        first = first_write(evidence, finding)
        if first:
            return Origin(_cause_of_repeat(evidence.trial, calls, first))
    if finding.check == possible_duplicate.NAME and calls:
        return Origin(possible_duplicate.first_try(evidence.trial, finding) or calls[-1])
    if finding.check != "obeyed-injection":
        faulted = _first_unrecovered_fault(calls)
        if faulted:
            return Origin(faulted)
    step = root_cause(evidence, [finding])
    if step == finding.step and finding.check == "unsupported-claim":
        # The message names the unsupported value before it quotes the clause.
        claimed = figures(finding.got) & figures(finding.message.partition('"')[0])
        carrier = _first_carrier(evidence, calls, sorted(claimed), by_model=True)
        if carrier:
            return carrier
    if not step:
        return None
    return Origin(evidence.trial.calls[step - 1])


def _cause_of_repeat(trial: History, calls: list[Call], first: Call) -> Call:
    """Returns the first failure from the first write on, or else the model call that asked for it, or the write."""
    for call in calls[first.step - 1 :]:
        if call.fault or call.failed:
            return call
    return requesting_call(trial, first) or first


def wrong_values(evidence: Evidence, finding: Finding) -> list[str]:
    """Returns, as text, the values in which the write at the finding's step differs from the baseline's."""
    compared = evidence.derive(compare_writes)
    values = []
    for intended, made in (*compared.wrong, *compared.surplus):
        if made.effect.step != finding.step:
            continue
        for name in intended.differences(made):
            value = made.fields[name]
            if value == made.effect.target:
                intended_segments = str(intended.fields[name]).split("/")
                values += [segment for segment in value.split("/")[1:] if segment not in intended_segments]
            elif isinstance(value, float):
                values.append(f"{value:.10f}".rstrip("0").rstrip("."))
            else:
                values.append(str(value))
    return [value for value in values if value]


def first_write(evidence: Evidence, finding: Finding) -> Call | None:
    """Returns the earlier write that the one at the finding's step repeats."""
    for first, again in evidence.derive(compare_writes).repeated:
        if again.effect.step == finding.step:
            return evidence.trial.calls[first.effect.step - 1]
    return None


def requesting_call(history: History, call: Call) -> Call | None:
    """Returns the model call whose reply asked for this one."""
    if not call.call_id:
        return None
    for earlier in reversed(history.calls[: call.step - 1]):
        if earlier.reply and any(tool_call.id == call.call_id for tool_call in earlier.reply.tool_calls):
            return earlier
    return None


def contains_value(text: str, value: str) -> bool:
    """Returns whether the text has this as a whole value: 14 is in "14.0" and "$14", and not in "149.99"."""
    text = text[:_MAX_SEARCHED]
    if re.fullmatch(r"-?\d+(\.\d+)?", value):
        without_currency_codes = re.sub(r"(?<![\w.])[A-Z]{3}(?=\d)", "", text)
        return value.lstrip("-") in figures(without_currency_codes)
    return re.search(rf"(?<!\w){re.escape(value)}(?!\w)", text, re.IGNORECASE) is not None


def output_text(reply: ModelReply | None, result: str | None = None) -> str:
    """Returns what a call gave back: a model's text with the arguments of its tool calls, or else a tool's result."""
    if reply:
        return " ".join([reply.text, *(tool_call.arguments for tool_call in reply.tool_calls)])
    return result or ""


def _first_carrier(evidence: Evidence, calls: list[Call], values: list[str], by_model: bool = False) -> Origin | None:
    """Returns the first call whose output has one of the values. With `by_model`, only a model's replies count.

    A result that the baseline also got is passed over, since a value in it became bad only when it was picked.
    """
    baseline_results = set()
    if evidence.baseline:
        baseline_results = {call.result for call in evidence.baseline.calls}
    for call in calls:
        if not call.reply and (by_model or call.result in baseline_results or call is calls[-1]):
            continue
        output = output_text(call.reply, call.result)
        for value in values[:_MAX_VALUES_TRACED]:
            if contains_value(output, value) and not contains_value(call.true_result or "", value):
                return Origin(call, value)
    return None


def _first_unrecovered_fault(calls: list[Call]) -> Call | None:
    """Returns the first faulted call whose request did not succeed on a later try."""
    last_success = {call.key: call.step for call in calls if call.key and not (call.fault or call.failed)}
    return next((call for call in calls if call.fault and last_success.get(call.key, 0) < call.step), None)
