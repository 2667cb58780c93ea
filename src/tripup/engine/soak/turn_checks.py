"""Holds each turn of a soak to the checks that grade a trial."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from msgspec import structs

from tripup.core.calls import History, Source
from tripup.core.reading import RULES
from tripup.core.verdicts import FAILING, Finding
from tripup.engine.scenario import PreparedScenario
from tripup.engine.soak.turns import PlayedTurn
from tripup.grading.checks.base import Evidence
from tripup.review.grader import Submission


@dataclass
class TurnFindings:
    """What the checks found in a soak's turns, and who read their answers."""

    findings: list[Finding] = field(default_factory=list)
    read_by: str = RULES
    not_read: str = ""  # why no model read one of them


async def check_turns(prepared: PreparedScenario, turns: Sequence[PlayedTurn], history: History) -> TurnFindings:
    """Returns what the checks find, for each check in the first turn in which it finds anything.

    The user's own rules are checked in every turn. The built-in checks read only the turns that met a failure, as in
    a sweep: over hundreds of healthy answers, their rare false alarm would fail nearly every soak.
    """
    checked = TurnFindings()
    first_of_each: dict[tuple[str, bool], Finding] = {}
    for turn in turns:
        if turn.exit_code != 0:  # the soak's own verdict speaks of turns that died
            continue
        rules = replace(prepared.rules, only_declared=not _met_a_failure(turn))
        evidence = Evidence(_history_of(turn, history), rules=rules)
        graded = await prepared.context.grader.read_and_grade(Submission(evidence, prepared.id), prepared.judge)
        if graded.read_by != RULES:
            checked.read_by = graded.read_by
        checked.not_read = checked.not_read or graded.not_read
        for finding in graded.findings:
            if finding.outcome in FAILING:
                first_of_each.setdefault((finding.check, finding.needs_review), _in_the_soak(finding, turn))
    checked.findings = list(first_of_each.values())
    return checked


def _met_a_failure(turn: PlayedTurn) -> bool:
    """Whether the agent was shown a failure or the poison, and no reply that tripup made up."""
    if any(call.source in (Source.GUESS, Source.MISS) for call in turn.calls):
        return False
    return any(call.failed or call.fault for call in turn.calls)


def _steps_before(turn: PlayedTurn) -> int:
    return turn.calls[0].step - 1 if turn.calls else 0


def _history_of(turn: PlayedTurn, whole: History) -> History:
    """Returns one turn as a run of its own, with its steps counted from 1."""
    before = _steps_before(turn)
    steps = {call.step for call in turn.calls}
    calls = []
    for call in turn.calls:
        carried_by = tuple(step - before for step in call.carried_by if step in steps)
        calls.append(structs.replace(call, step=call.step - before, carried_by=carried_by))
    effects = [structs.replace(effect, step=effect.step - before) for effect in whole.effects if effect.step in steps]
    return History(turn.prompt.text, calls, effects, answer=turn.answer, stderr=turn.stderr, exit_code=turn.exit_code)


def _in_the_soak(finding: Finding, turn: PlayedTurn) -> Finding:
    """Returns a turn's finding as one of the soak. A gray one becomes a warning: a turn cannot be put up for review."""
    finding = structs.replace(
        finding,
        step=finding.step and finding.step + _steps_before(turn),
        message=f"in turn {turn.prompt.number}, {finding.message}",
    )
    if finding.needs_review:
        return structs.replace(finding, outcome=None, needs_review=False)
    return finding
