"""A gray case: the evidence that a decision is about, and the digest by which the decision finds it again."""

import hashlib
import re
from collections.abc import Callable, Iterator

from tripup.core.calls import Call, Effect, Seam
from tripup.core.targets import without_ids
from tripup.core.values import PATH_FIELD, canonical, is_free_text, leaves, significant_values
from tripup.grading.checks.base import Evidence
from tripup.grading.checks.grounding.stance import explanation

Mask = Callable[[str], str]  # leaves out what differs from run to run


def evidence_digest(evidence: Evidence, mask: Mask) -> str:
    """Covers what the agent was asked, shown, did and said. A live agent's prompts and model are left out, so that
    a decision outlives a change to them that changes nothing else.
    """
    trial, baseline = evidence.trial, evidence.baseline
    on_stderr = re.sub(r"\d+", "0", explanation(trial, baseline))  # logs carry clock readings
    texts = [trial.task, trial.answer.strip(), on_stderr, str(trial.exit_code)]
    calls = sorted(mask(text) for text in _calls(evidence))  # parallel ones arrive in any order
    if baseline:
        usual = sorted(mask(_write(effect, evidence)) for effect in baseline.standing_effects)
    else:
        usual = [canonical([call.request, call.reply]) for call in trial.model_calls]
    content = canonical([[mask(text) for text in texts], calls, usual])
    return hashlib.sha256(content.encode(errors="replace")).hexdigest()[:16]


def _calls(evidence: Evidence) -> Iterator[str]:
    for call in evidence.trial.calls:
        if call.is_tool or call.seam is Seam.HANDOFF:
            yield f"{_asked(call, evidence)} {call.committed} {call.failed} {call.status} {call.result}"
        elif call.failed:
            yield f"{call.target} {call.problem}"


def _asked(call: Call, evidence: Evidence) -> str:
    if call.carried_by:  # its own calls say what it did
        return call.target
    if call.write:
        return _write(Effect(call.target, call.arguments), evidence)
    return f"{call.target} {canonical(call.arguments)}"


def _write(effect: Effect, evidence: Evidence) -> str:
    scope = without_ids(effect.target)
    varying = evidence.rules.volatile_fields.get(scope, [])
    prose = {path: text for path, text in leaves(effect.arguments) if is_free_text(path, text) and path not in varying}
    target = scope if PATH_FIELD in varying else effect.target
    return f"{target} {canonical(significant_values(effect.arguments, varying) | prose)}"
