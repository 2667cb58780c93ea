"""What may leave the machine. A published page is made from records that went through here, so no template can leak."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from tripup.core.calls import Call, Effect, History
from tripup.core.diagnosis import Diagnosis, Review
from tripup.core.neutral import ModelReply, ModelRequest, Text, ToolCall
from tripup.core.targets import general
from tripup.core.verdicts import Finding, Scenario, Trial
from tripup.store.recording.secrets import HIDDEN

LEFT_OUT = "[left out]"
_NAME = r"(?:api[-_]?key|access[-_]?key|private[-_]?key|token|secret|passw(?:or)?d|authorization|cookie)"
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
_OF_A_TRIAL = (
    "id", "digest", "outcome", "passed", "kind", "exit_code", "needs_review", "root_cause", "scenario", "index",
    "spec", "repeat", "model", "cost", "held_out",
)  # fmt: skip
_OF_A_SCENARIO = ("id", "agent", "task", "planned", "left_out", "limits", "source", "judges", "sandbox")
_OF_A_CALL = (
    "step", "seam", "started", "ended", "source", "agent", "tool", "carried_by", "write", "committed", "status",
    "failed", "problem", "retry_after", "fault", "undetectable", "observed", "changed",
)  # fmt: skip


def scrubber(hide: Callable[[str], str]) -> Callable[[Any], Any]:
    """A function that takes the secrets out of every text in a record. `hide` removes the known ones."""

    @lru_cache(maxsize=4096)
    def of_text(text: str) -> str:
        return _SHAPES.sub(lambda found: (found["lead"] or "") + HIDDEN, hide(text))

    def scrub(value: Any) -> Any:
        if type(value) is str:
            return of_text(value)
        if isinstance(value, Struct):
            return replace(value, **{name: scrub(inner) for name, inner in asdict(value).items()})
        if isinstance(value, dict):
            return {
                of_text(key): HIDDEN if isinstance(inner, str) and _SECRET_NAME.search(key) else scrub(inner)
                for key, inner in value.items()
            }
        return type(value)(map(scrub, value)) if isinstance(value, list | tuple) else value

    return scrub


def without_commands(record: Any) -> Any:
    """How the agent is started is never published."""
    if not isinstance(record, Scenario):
        return record
    if found := record.exploration:
        found = replace(found, minimal=[replace(one, command=f"tripup replay {one.trial}") for one in found.minimal])
    return replace(record, command=[], exploration=found)


def without_messages(record: Any) -> Any:
    """Only the fields that are named here are kept, so one that is added later stays private."""
    match record:
        case Trial():
            findings = [
                Finding(one.check, one.step, "", one.outcome, fix=one.fix, needs_review=one.needs_review)
                for one in record.findings
            ]
            effects = list(map(_effect, record.effects))
            scores = record.deviation and record.deviation | {"evidence": {}}
            return Trial(
                **_only(record, _OF_A_TRIAL),
                faults=[replace(fault, where="") for fault in record.faults],  # it quotes the values that were changed
                deviation=scores,
                diagnosis=record.diagnosis and Diagnosis(**_only(record.diagnosis, ("mode", "mast", "layer"))),
                review=record.review and _review(record.review),
                findings=findings,
                effects=effects,
                changes=[replace(change, diff="") for change in record.changes],
                answer=_gone(record.answer),
            )
        case History():
            calls, effects = list(map(_call, record.calls)), list(map(_effect, record.effects))
            return History(record.task, calls, effects, exit_code=record.exit_code, duration=record.duration)
        case Scenario(baseline=baseline, exploration=found, soak=soak):
            if soak and (poisoning := soak.poisoning):
                poisoning = replace(poisoning, target=general(poisoning.target), values=[LEFT_OUT], files=[])
                soak = replace(soak, poisoning=poisoning)
            if found:
                found = replace(found, minimal=[replace(one, wording=None) for one in found.minimal])
            effects = list(map(_effect, baseline.effects))
            changes = [replace(change, diff="") for change in baseline.changes]
            baseline = replace(baseline, answer=_gone(baseline.answer), effects=effects, changes=changes)
            return Scenario(
                **_only(record, _OF_A_SCENARIO), command=[], baseline=baseline, exploration=found, soak=soak
            )
    return record


def _only(record: Struct, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: getattr(record, name) for name in names}


def _review(review: Review) -> Review:
    """A model is named, and a person is not."""
    return Review(by=review.by if review.by_model else "", **_only(review, ("at", "by_model", "upheld")))


def _gone(text: str) -> str:
    return LEFT_OUT if text.strip() else ""


def _effect(effect: Effect) -> Effect:
    return Effect(general(effect.target), None, effect.step, effect.tool, effect.undone)


def _call(call: Call) -> Call:
    reply = None
    if call.reply:
        calls = (ToolCall("", one.name, LEFT_OUT) for one in call.reply.tool_calls)
        reply = ModelReply((Text(_gone(call.reply.text)), *calls), call.reply.stop, model=call.reply.model)
    return Call(
        **_only(call, _OF_A_CALL),
        target=general(call.target),
        request=ModelRequest(call.request.model) if call.request else None,
        reply=reply,
        result=call.result and _gone(call.result),
    )
