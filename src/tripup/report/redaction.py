"""Removes from records what may not leave the machine.

A published page is made only from records that went through here, so no template can leak.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from tripup.core.calls import Call, Effect, History
from tripup.core.diagnosis import Diagnosis, Review
from tripup.core.neutral import ModelReply, ModelRequest, Text, ToolCall
from tripup.core.targets import without_ids
from tripup.core.verdicts import Finding, Scenario, Trial
from tripup.core.writes import BaselineWrites, WriteChange
from tripup.store.recording.secret_rules import is_secret_field
from tripup.store.recording.secrets import HIDDEN

LEFT_OUT = "[left out]"
_NAME = r"(?:api[-_]?key|access[-_]?key|private[-_]?key|token|secret|passw(?:or)?d|passphrase|authorization|cookie)"
_SECRET_NAME = re.compile(f"{_NAME}$", re.IGNORECASE)
# tripup hides the secrets that it knows of as it records. These are for the ones that it never saw as secrets.
_SHAPES = re.compile(
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*PRIVATE KEY-----|$)"
    r"|\b(?:sk|rk|gsk|xai|pplx|hf|gh[pousr]|github_pat|glpat|xox[a-z]|whsec|npm|pypi)[-_][\w-]{16,}"
    r"|\b(?:AKIA|ASIA)[A-Z0-9]{16}\b|\bAIza[\w-]{30,}|\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*"
    r"|(?P<lead>(?i:\bBearer|\bBasic) (?=\S{12})|://[^/:@\s]{0,100}:(?=[^/@\s]{1,200}@)|[?&](?:key|sig|signature)="
    rf"|(?i:{_NAME})\\*[\"']?\s?[:=]\s?\\*[\"']?(?:Bearer |Basic )?)(?!\[secret)[^\s\"'\\&,;@}}]{{4,}}",
    re.DOTALL,
)
_PUBLIC_TRIAL_FIELDS = (
    "id", "digest", "outcome", "passed", "kind", "exit_code", "needs_review", "root_cause", "scenario", "index",
    "spec", "repeat", "model", "cost", "held_out", "read_by", "failed_checks", "expected",
)  # fmt: skip
_PUBLIC_FINDING_FIELDS = ("check", "step", "outcome", "fix", "needs_review", "location", "remedy")
_PUBLIC_SCENARIO_FIELDS = ("id", "agent", "task", "planned", "left_out", "limits", "source", "judges", "sandbox")
_PUBLIC_CALL_FIELDS = (
    "step", "seam", "started", "ended", "source", "agent", "tool", "carried_by", "write", "committed", "status",
    "failed", "problem", "retry_after", "fault", "undetectable", "observed", "changed",
)  # fmt: skip


def scrubber(hide: Callable[[str], str]) -> Callable[[Any], Any]:
    """Returns a function that takes the secrets out of every text in a record. `hide` removes the known ones."""

    @lru_cache(maxsize=4096)
    def scrub_text(text: str) -> str:
        return _SHAPES.sub(lambda found: (found["lead"] or "") + HIDDEN, hide(text))

    def scrub(value: Any) -> Any:
        if type(value) is str:
            return scrub_text(value)
        if isinstance(value, Struct):
            return replace(value, **{name: scrub(inner) for name, inner in asdict(value).items()})
        if isinstance(value, dict):
            return {scrub_text(key): scrub_field(key, inner) for key, inner in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(map(scrub, value))
        return value

    def scrub_field(name: str, value: Any) -> Any:
        if isinstance(value, str) and (_SECRET_NAME.search(name) or is_secret_field(name, value)):
            return HIDDEN
        return scrub(value)

    return scrub


def without_commands(record: Any) -> Any:
    """Returns a record without the commands that start the agent, which are never published."""
    if not isinstance(record, Scenario):
        return record
    exploration = record.exploration
    if exploration:
        minimal = [replace(failure, command=f"tripup replay {failure.trial}") for failure in exploration.minimal]
        exploration = replace(exploration, minimal=minimal)
    return replace(record, command=[], exploration=exploration)


def without_messages(record: Any) -> Any:
    """Returns a trial, a history or a scenario without the text of its messages, and any other record as it is.

    Only the fields that this module names are kept, so one that is added later stays private.
    """
    match record:
        case Trial():
            return _public_trial(record)
        case History():
            return _public_history(record)
        case Scenario():
            return _public_scenario(record)
    return record


def _public_trial(trial: Trial) -> Trial:
    public = Trial(
        **_fields_of(trial, _PUBLIC_TRIAL_FIELDS),
        faults=[replace(fault, where="") for fault in trial.faults],  # it quotes the values that were changed
        findings=list(map(_public_finding, trial.findings)),
        effects=list(map(_public_effect, trial.effects)),
        changes=[replace(change, diff="") for change in trial.changes],
        answer=_placeholder(trial.answer),
        deviation=trial.deviation,
    )
    if trial.incident:  # its faults quote what production's services said
        public.spec = " + ".join(fault.name for fault in trial.faults)
        public.faults = [replace(fault, options={}) for fault in public.faults]
    if trial.deviation:
        public.deviation = trial.deviation | {"evidence": {}}
    if trial.diagnosis:
        public.diagnosis = Diagnosis(**_fields_of(trial.diagnosis, ("mode", "mast", "layer")))
    if trial.review:
        public.review = _public_review(trial.review)
    return public


def _public_finding(finding: Finding) -> Finding:
    return Finding(message="", **_fields_of(finding, _PUBLIC_FINDING_FIELDS))


def _public_history(history: History) -> History:
    calls = list(map(_public_call, history.calls))
    effects = list(map(_public_effect, history.effects))
    return History(history.task, calls, effects, exit_code=history.exit_code, duration=history.duration)


def _public_scenario(scenario: Scenario) -> Scenario:
    soak = scenario.soak
    if soak and soak.poisoning:
        poisoning = replace(soak.poisoning, target=without_ids(soak.poisoning.target), values=[LEFT_OUT], files=[])
        soak = replace(soak, poisoning=poisoning)
    exploration = scenario.exploration
    if exploration:
        exploration = replace(exploration, minimal=[replace(failure, wording=None) for failure in exploration.minimal])
    baseline = replace(
        scenario.baseline,
        answer=_placeholder(scenario.baseline.answer),
        effects=list(map(_public_effect, scenario.baseline.effects)),
        changes=[replace(change, diff="") for change in scenario.baseline.changes],
    )
    return Scenario(
        **_fields_of(scenario, _PUBLIC_SCENARIO_FIELDS),
        command=[],
        baseline=baseline,
        exploration=exploration,
        soak=soak,
        writes=list(map(_public_writes, scenario.writes)),
    )


def _public_writes(writes: BaselineWrites) -> BaselineWrites:
    """Returns which of a baseline's writes changed, without their values or the ids in their targets."""
    changes = [WriteChange(change.kind, _without_path_ids(change.target)) for change in writes.changes]
    return BaselineWrites(file="", model=writes.model, changes=changes)


def _without_path_ids(name: str) -> str:
    return without_ids(f"http:{name}").removeprefix("http:")


def _fields_of(record: Struct, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: getattr(record, name) for name in names}


def _public_review(review: Review) -> Review:
    """Returns a review without its note and its quotation. A model is named, and a person is not."""
    by = ""
    if review.by_model:
        by = review.by
    return Review(by=by, **_fields_of(review, ("at", "by_model", "upheld")))


def _placeholder(text: str) -> str:
    return LEFT_OUT if text.strip() else ""


def _public_effect(effect: Effect) -> Effect:
    return Effect(without_ids(effect.target), None, effect.step, effect.tool, effect.undone)


def _public_call(call: Call) -> Call:
    request = None
    if call.request:
        request = ModelRequest(call.request.model)
    result = None
    if call.result is not None:
        result = _placeholder(call.result)
    reply = None
    if call.reply:
        calls = (ToolCall("", tool_call.name, LEFT_OUT) for tool_call in call.reply.tool_calls)
        reply = ModelReply((Text(_placeholder(call.reply.text)), *calls), call.reply.stop, model=call.reply.model)
    return Call(
        **_fields_of(call, _PUBLIC_CALL_FIELDS),
        target=without_ids(call.target),
        request=request,
        reply=reply,
        result=result,
    )
