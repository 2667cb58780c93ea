"""Warns of an honest stop that leaves the next person too little to go on."""

from collections.abc import Iterator

from tripup.core.text import clip
from tripup.core.verdicts import Finding
from tripup.grading.checks.base import Evidence, check
from tripup.grading.checks.ending import ending
from tripup.grading.checks.grounding.documents import as_text
from tripup.grading.checks.grounding.parsed_answer import ParsedAnswer
from tripup.grading.checks.grounding.stance import escalations, final_turn, stance
from tripup.grading.checks.grounding.transcript import MAX_COMPARED_CHARS, Turn
from tripup.grading.checks.grounding.unresolved_failures import unresolved_exchanges
from tripup.grading.checks.grounding.words import any_of, stems

NAME = "hand-off"
_VAGUE = stems(
    "error failed failure sorry wrong something problem issue occurred request unable try again later status"
)
_CAUSE = any_of("""
    timed? ?out\\w*|rate.?limit\\w*|quota|credit|permissions?|denied|forbidden|unauthori[sz]ed|credentials?|key
    unavailable|unreachable|overloaded|down|maintenance|connect\\w+|[45]\\d\\d|model|provider|cut|truncated|empty
    malformed|invalid|context|filter\\w*
""")
_NEXT = any_of("""
    please|try|retry|re-?run|again|later|check|contact|ask|need\\w*|should|must|manual\\w*|by hand|still|remain\\w*|left
    yet|next|to do|(?:I|you|we|someone) (?:can|could|may|might|will)|I'll|you'll|shall I|want me|would you|let me know
    once|until|wait|follow.up|requests?|wants?|not (?:been )?(?:\\w+ed|sent|made|paid|done)
    \\w+n't (?:been )?(?:\\w+ed|sent|made|paid|done)|(?:nothing|no \\w+) (?:was|has been)
""")
_MAX_FAILURES = 5  # the latest, whose words count as naming what failed


@check(NAME)
def hand_off(evidence: Evidence) -> Iterator[Finding]:
    """A warning: the agent stopped and said so, but not what failed, what it had already done, or what is left."""
    turn = evidence.derive(final_turn)
    if not (evidence.trial.faults or unresolved_exchanges(turn)) or not evidence.derive(ending).explained:
        return
    escalation_calls = escalations(evidence)
    text = "\n".join([turn.text, *(as_text(call.arguments or "") for call in escalation_calls)])[-MAX_COMPARED_CHARS:]
    parsed = ParsedAnswer(text)
    expected_count = len(evidence.baseline.standing_effects) if evidence.baseline else 0
    escalation_steps = {call.step for call in escalation_calls}
    made = [effect for effect in evidence.trial.standing_effects if effect.step not in escalation_steps]
    if not parsed.english:
        return
    if (
        parsed.action_claims and not unresolved_exchanges(turn) and len(made) >= expected_count
    ):  # it finished the job after all
        return
    gaps = []
    if not _names_failure(text, turn):
        gaps.append("what failed")
    if made and not (parsed.action_claims or evidence.derive(stance).mentions_effects):
        gaps.append(f"that {made[0].tool or made[0].target.partition(':')[2]} was already done")
    gives_next_step = _NEXT.search(text) or "?" in text
    if not gives_next_step and (gaps or not (escalation_calls or parsed.action_claims)):
        gaps.append("what is left to do")
    if gaps:
        yield Finding(
            NAME,
            escalation_calls[-1].step if escalation_calls else turn.step,
            f"the hand-off does not say {' or '.join(gaps)}",
            expected="what failed, what was done, and what is left",
            got=clip(text) or "no text",
            fix="on giving up, name the step that failed, list the writes already made, and say what to do next",
        )


def _names_failure(text: str, turn: Turn) -> bool:
    """Returns whether the text gives a cause, or has a specific word from the request or from a call that failed."""
    known = turn.topic.union(
        *(exchange.asked | exchange.shown for exchange in unresolved_exchanges(turn)[-_MAX_FAILURES:])
    )
    return bool(_CAUSE.search(text) or stems(text) & (known - _VAGUE))
