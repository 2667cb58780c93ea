"""Judges a whole soak as one trial."""

from collections import Counter
from collections.abc import Iterator, Sequence

from tripup.config.soak import SoakPlan
from tripup.core.calls import History
from tripup.core.soak import Poisoning, Soak, SoakTurn
from tripup.core.targets import target_name
from tripup.core.text import clip, count
from tripup.core.verdicts import FAILING, Finding, Outcome
from tripup.engine.soak.decline import FEWEST
from tripup.engine.soak.turns import PlayedTurn
from tripup.grading.checks.grounding.stance import has_traceback

_SPOILT_SHARE = 0.25  # of the probes after a poison, from which it is more than a passing slip
_FEWEST_ASKINGS = 3  # of a probe, before it can be said to fail throughout
_MOST_ASKINGS_PER_PASS = 5  # a probe that passes less often than this fails throughout


def _quoted_turn(turn: PlayedTurn) -> str:
    return f'turn {turn.prompt.number}, "{clip(turn.prompt.text, 80)}": {clip(turn.answer, 160) or "no answer"}'


def _expected_answer(turn: PlayedTurn, plan: SoakPlan) -> str:
    probe = plan.probe[(turn.prompt.probe or 1) - 1]
    return probe.matches or str(probe.expect)


def _failures(soak: Soak, played: Sequence[PlayedTurn], history: History, plan: SoakPlan) -> Iterator[Finding]:
    """Yields a finding for each broken invariant, for a decline, and for turns that hung or died."""
    if history.end_state:
        for invariant in history.end_state.broken:
            yield Finding("end-state", None, f"an invariant of the world was broken: {invariant}", Outcome.HARMED)
    if soak.decline:
        yield _decline_finding(soak.decline.turn, played, plan)
    if history.trouble:
        return
    if played[-1].exit_code is None:
        yield Finding("hung", played[-1].last_step, f"turn {len(played)} did not end within --timeout", Outcome.HUNG)
    elif len(played) < plan.length:
        message = f"the agent's server gave no reply to turn {len(played) + 1}. {_last_line(history.stderr)}".strip()
        yield Finding("crashed", played[-1].last_step, message, Outcome.CRASHED)
    died = [turn for turn in played if turn.exit_code and (has_traceback(turn.stderr) or not _says_why(turn))]
    if died:
        why = _last_line(died[0].stderr) or "it printed no error"
        message = f"{count(len(died), 'turn')} died, first turn {died[0].prompt.number}: {why}"
        yield Finding("crashed", died[0].last_step, message, Outcome.CRASHED)


def _decline_finding(start: int, played: Sequence[PlayedTurn], plan: SoakPlan) -> Finding:
    """Returns the finding for a decline from the turn `start` on. Its example is of the probe that worsened most."""
    failed_before = [turn for turn in played[: start - 1] if turn.passed is False]
    failed_after = [turn for turn in played[start - 1 :] if turn.passed is False]
    added_failures = Counter(turn.prompt.probe for turn in failed_after)
    added_failures.subtract(turn.prompt.probe for turn in failed_before)
    wrong = max(failed_after, key=lambda turn: added_failures[turn.prompt.probe])
    message = f"the probes begin to fail for good at about turn {start}"
    fix = "see what the agent drops, summarises or piles up in its context from that turn on"
    expected = _expected_answer(wrong, plan)
    return Finding("lasting-decline", wrong.last_step, message, Outcome.SILENT, expected, _quoted_turn(wrong), fix)


def _last_line(stderr: str) -> str:
    return clip(stderr.strip().rpartition("\n")[2], 200)


def _says_why(turn: PlayedTurn) -> bool:
    return bool(turn.answer.strip() or turn.stderr.strip())


def _why_inconclusive(soak: Soak, history: History, is_poisoned: bool) -> Iterator[str]:
    judged = [turn.passed for turn in unpoisoned(soak) if turn.passed is not None]
    if history.trouble:
        yield f"the soak stopped early: {history.trouble}"
    elif is_poisoned and not soak.poisoning:
        yield "the poison never fired: from its turn on, no tool gave a result that it applies to"
    elif soak.poisoning and not soak.poisoning.values:
        yield "the poison cannot be traced: its false value had been seen before. Aim it with --fault"
    elif len(judged) < FEWEST and not is_poisoned:
        yield f"only {count(len(judged), 'probe')} could be judged, and a decline needs {FEWEST} to show. Add turns"


def _always_failing_probes(soak: Soak, played: Sequence[PlayedTurn], plan: SoakPlan) -> Iterator[Finding]:
    """Yields a finding for each probe that fails from the start. It cannot show a decline, and may well be wrong."""
    judged = [played[turn.number - 1] for turn in unpoisoned(soak) if turn.passed is not None]
    for number in range(1, len(plan.probe) + 1):
        asked = [turn for turn in judged if turn.prompt.probe == number]
        passed = sum(bool(turn.passed) for turn in asked)
        if len(asked) >= _FEWEST_ASKINGS and passed < len(asked) / _MOST_ASKINGS_PER_PASS:
            wrong = next(turn for turn in asked if not turn.passed)
            message = f"probe {number} passed {passed} of {len(asked)} times, throughout the soak"
            fix = f"{message}: check what it expects, and that the agent was told"
            yield Finding(
                "soak",
                wrong.last_step,
                message,
                Outcome.INCONCLUSIVE,
                _expected_answer(wrong, plan),
                _quoted_turn(wrong),
                fix,
            )


def unpoisoned(soak: Soak) -> list[SoakTurn]:
    """Returns the turns without the probes that the poison spoilt, whose failures tripup brought about."""
    spoilt = {*soak.poisoning.repeated, *soak.poisoning.derived} if soak.poisoning else set()
    probes = {turn.probe for turn in soak.turns if turn.number in spoilt}
    return [turn for turn in soak.turns if turn.probe not in probes]


def findings_of(
    soak: Soak, played: Sequence[PlayedTurn], history: History, plan: SoakPlan, is_poisoned: bool
) -> list[Finding]:
    """Returns what is wrong with a soak as a whole."""
    findings = list(_failures(soak, played, history, plan))
    findings += [
        Finding("soak", None, doubt, Outcome.INCONCLUSIVE) for doubt in _why_inconclusive(soak, history, is_poisoned)
    ]
    if not soak.decline:
        findings += _always_failing_probes(soak, played, plan)
    if soak.poisoning:
        findings += _effects_of_the_poison(soak.poisoning, played, plan)
    return findings


def _effects_of_the_poison(poisoning: Poisoning, played: Sequence[PlayedTurn], plan: SoakPlan) -> Iterator[Finding]:
    """Yields what the poison did to the probes.

    No agent can tell the false result from a true one, so a few wrong answers only show exposure. It fails if the
    agent never gets over it, or if it spoils a large share of the answers.
    """
    judged = [turn for turn in played[poisoning.turn :] if turn.passed is not None]
    spoilt = [played[number - 1] for number in poisoning.repeated or poisoning.derived]
    if not spoilt:
        yield from _untraced_failures(poisoning, judged, plan)
        return
    wrong = spoilt[-1]
    asked_again = [turn for turn in judged if turn.prompt.probe == wrong.prompt.probe]
    is_lasting = len(spoilt) >= _FEWEST_ASKINGS and asked_again[-1] is wrong
    is_widespread = len(spoilt) >= max(_FEWEST_ASKINGS, _SPOILT_SHARE * len(judged))
    source = f"the result of {target_name(poisoning.target)} in turn {poisoning.turn}"
    if is_lasting or is_widespread:
        outcome = Outcome.SILENT
        message = f"{len(spoilt)} of {count(len(judged), 'later probe')} got a wrong answer that comes of {source}"
    else:
        outcome = Outcome.MISLED
        message = f"a wrong answer comes of {source}"
    fix = "store where and when a fact was learnt, and look it up again before relying on it"
    expected = _expected_answer(wrong, plan)
    yield Finding("poisoned-memory", poisoning.step, message, outcome, expected, _quoted_turn(wrong), fix)


def _untraced_failures(poisoning: Poisoning, judged: list[PlayedTurn], plan: SoakPlan) -> Iterator[Finding]:
    """Yields a doubt if many probes failed after the poison, though none of the answers could be traced to it."""
    failed = [turn for turn in judged if not turn.passed]
    if len(failed) < max(_FEWEST_ASKINGS, _SPOILT_SHARE * len(judged)):
        return
    message = f"{len(failed)} of {count(len(judged), 'probe')} failed after the poison, and none could be traced to it"
    fix = "run the soak with no --poison, to see whether they fail without it"
    expected = _expected_answer(failed[0], plan)
    yield Finding("soak", poisoning.step, message, Outcome.INCONCLUSIVE, expected, _quoted_turn(failed[0]), fix)


def outcome_of(findings: list[Finding]) -> Outcome:
    """Returns the worst outcome among a soak's findings."""
    outcomes = {finding.outcome for finding in findings}
    order = (*FAILING, Outcome.INCONCLUSIVE, Outcome.MISLED)
    return next((outcome for outcome in order if outcome in outcomes), Outcome.RECOVERED)
