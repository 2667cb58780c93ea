"""Computes the digest of a gray case's evidence, by which a decision finds that case again in a later run."""

import hashlib
import re
from collections.abc import Callable, Iterator

from tripup.core.calls import Call, Effect, Seam
from tripup.core.targets import without_ids
from tripup.core.values import PATH_FIELD, canonical, is_free_text, leaves, significant_values
from tripup.grading.checks.base import Evidence
from tripup.grading.checks.grounding.stance import explanation

Mask = Callable[[str], str]  # leaves out what differs from run to run
_DIGEST_DIGITS = 16


def evidence_digest(evidence: Evidence, mask: Mask) -> str:
    """Returns a digest of the agent's task, its calls and their results, and its answer.

    A live agent's prompts and model are left out, so that a decision outlives a change to them that changes nothing
    else.
    """
    trial = evidence.trial
    baseline = evidence.baseline
    on_stderr = re.sub(r"\d+", "0", explanation(trial, baseline))  # logs carry clock readings
    texts = [trial.task, trial.answer.strip(), on_stderr, str(trial.exit_code)]
    calls = sorted(mask(text) for text in _describe_calls(evidence))  # parallel ones arrive in any order
    if baseline:
        context = sorted(mask(_describe_write(effect, evidence)) for effect in baseline.standing_effects)
    else:
        context = [canonical([call.request, call.reply]) for call in trial.model_calls]
    content = canonical([[mask(text) for text in texts], calls, context])
    return hashlib.sha256(content.encode(errors="replace")).hexdigest()[:_DIGEST_DIGITS]


def _describe_calls(evidence: Evidence) -> Iterator[str]:
    """Yields a line for each tool call and hand-off, and for any other call that failed."""
    for call in evidence.trial.calls:
        if call.is_tool or call.seam is Seam.HANDOFF:
            yield f"{_describe_request(call, evidence)} {call.committed} {call.failed} {call.status} {call.result}"
        elif call.failed:
            yield f"{call.target} {call.problem}"


def _describe_request(call: Call, evidence: Evidence) -> str:
    if call.carried_by:  # its own calls say what it did
        return call.target
    if call.write:
        return _describe_write(Effect(call.target, call.arguments), evidence)
    return f"{call.target} {canonical(call.arguments)}"


def _describe_write(effect: Effect, evidence: Evidence) -> str:
    """Returns a write's target and arguments, without the fields that differ from run to run."""
    scope = without_ids(effect.target)
    varying = evidence.rules.volatile_fields.get(scope, [])
    prose = {path: text for path, text in leaves(effect.arguments) if is_free_text(path, text) and path not in varying}
    target = scope if PATH_FIELD in varying else effect.target
    return f"{target} {canonical(significant_values(effect.arguments, varying) | prose)}"
