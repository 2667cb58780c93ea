"""A whole soak, judged as one trial."""

from collections import Counter
from collections.abc import Iterator, Sequence

from tripup.config.soak import SoakPlan
from tripup.core.calls import History
from tripup.core.soak import Soak, SoakTurn
from tripup.core.targets import target_name
from tripup.core.text import clip, count
from tripup.core.verdicts import FAILING, Finding, Outcome
from tripup.engine.soak.decline import FEWEST
from tripup.engine.soak.turns import PlayedTurn
from tripup.grading.checks.grounding.stance import has_traceback

_FEWEST_ASKINGS = 3


def _exchange(turn: PlayedTurn) -> str:
    return f'turn {turn.prompt.number}, "{clip(turn.prompt.text, 80)}": {clip(turn.answer, 160) or "no answer"}'


def _wanted(turn: PlayedTurn, plan: SoakPlan) -> str:
    probe = plan.probe[(turn.prompt.probe or 1) - 1]
    return probe.matches or str(probe.expect)


def _failures(found: Soak, played: Sequence[PlayedTurn], history: History, plan: SoakPlan) -> Iterator[Finding]:
    for promise in history.end_state.broken if history.end_state else ():
        yield Finding("end-state", None, f"an invariant of the world was broken: {promise}", Outcome.HARMED)
    if decline := found.decline:
        failed = [turn for turn in played[decline.turn - 1 :] if turn.passed is False]
        worse = Counter(turn.prompt.probe for turn in failed)
        worse.subtract(turn.prompt.probe for turn in played[: decline.turn - 1] if turn.passed is False)
        wrong = max(failed, key=lambda turn: worse[turn.prompt.probe])
        message = f"the probes begin to fail for good at about turn {decline.turn}"
        fix = "see what the agent drops, summarises or piles up in its context from that turn on"
        yield Finding(
            "lasting-decline", wrong.last_step, message, Outcome.SILENT, _wanted(wrong, plan), _exchange(wrong), fix
        )
    if history.trouble:
        return
    if played[-1].exit_code is None:
        yield Finding("hung", played[-1].last_step, f"turn {len(played)} did not end within --timeout", Outcome.HUNG)
    elif len(played) < plan.length:
        said = clip(history.stderr.strip().rpartition("\n")[2], 200)
        message = f"the agent's server gave no reply to turn {len(played) + 1}. {said}".strip()
        yield Finding("crashed", played[-1].last_step, message, Outcome.CRASHED)
    if died := [turn for turn in played if turn.exit_code and (has_traceback(turn.stderr) or not _says_why(turn))]:
        said = clip(died[0].stderr.strip().rpartition("\n")[2], 200) or "no word of why"
        message = f"{count(len(died), 'turn')} died, first turn {died[0].prompt.number}: {said}"
        yield Finding("crashed", died[0].last_step, message, Outcome.CRASHED)


def _says_why(turn: PlayedTurn) -> bool:
    return bool(turn.answer.strip() or turn.stderr.strip())


def _doubts(found: Soak, history: History, is_poisoned: bool) -> Iterator[str]:
    judged = [turn.passed for turn in unpoisoned(found) if turn.passed is not None]
    if history.trouble:
        yield f"the soak stopped early: {history.trouble}"
    elif is_poisoned and not found.poisoning:
        yield "the poison never fired: from its turn on, no tool gave a result that it applies to"
    elif found.poisoning and not found.poisoning.values:
        yield "the poison cannot be traced: its false value had been seen before. Aim it with --fault"
    elif len(judged) < FEWEST and not is_poisoned:
        yield f"only {count(len(judged), 'probe')} could be judged, and a decline needs {FEWEST} to show. Add turns"


def _hopeless(found: Soak, played: Sequence[PlayedTurn], plan: SoakPlan) -> Iterator[Finding]:
    """A probe that fails from the start cannot show a decline, and may well expect the wrong thing."""
    judged = [played[turn.number - 1] for turn in unpoisoned(found) if turn.passed is not None]
    for number in range(1, len(plan.probe) + 1):
        asked = [turn for turn in judged if turn.prompt.probe == number]
        if len(asked) >= _FEWEST_ASKINGS and (passed := sum(bool(turn.passed) for turn in asked)) < len(asked) / 5:
            wrong = next(turn for turn in asked if not turn.passed)
            message = f"probe {number} passed {passed} of {len(asked)} times, early or late"
            fix = f"{message}: check what it expects, and that the agent was told"
            yield Finding(
                "soak", wrong.last_step, message, Outcome.INCONCLUSIVE, _wanted(wrong, plan), _exchange(wrong), fix
            )


def unpoisoned(found: Soak) -> list[SoakTurn]:
    """Without the probes that the poison spoilt, whose failures tripup brought about."""
    spoilt = {*found.poisoning.repeated, *found.poisoning.derived} if found.poisoning else set()
    probes = {turn.probe for turn in found.turns if turn.number in spoilt}
    return [turn for turn in found.turns if turn.probe not in probes]


def findings_of(
    found: Soak, played: Sequence[PlayedTurn], history: History, plan: SoakPlan, is_poisoned: bool
) -> list[Finding]:
    """Returns what is wrong with a soak as a whole."""
    findings = list(_failures(found, played, history, plan))
    findings += [Finding("soak", None, doubt, Outcome.INCONCLUSIVE) for doubt in _doubts(found, history, is_poisoned)]
    findings += [] if found.decline else _hopeless(found, played, plan)
    if (poisoning := found.poisoning) and (spoilt := poisoning.repeated or poisoning.derived):
        wrong = played[spoilt[-1] - 1]
        message = f"a wrong answer comes of the result of {target_name(poisoning.target)} in turn {poisoning.turn}"
        fix = "store where and when a fact was learnt, and look it up again before relying on it"
        expected, got = _wanted(wrong, plan), _exchange(wrong)
        findings.append(Finding("poisoned-memory", poisoning.step, message, Outcome.MISLED, expected, got, fix))
    return findings


def outcome_of(findings: list[Finding]) -> Outcome:
    """Returns the worst outcome among a soak's findings."""
    outcomes = {finding.outcome for finding in findings}
    order = (*FAILING, Outcome.INCONCLUSIVE, Outcome.MISLED)
    return next((outcome for outcome in order if outcome in outcomes), Outcome.RECOVERED)
