"""Which of a trial's findings speaks for it."""

import re

from tripup.core.verdicts import Finding, Outcome, Trial

_NUMBER = re.compile(r"(?<![\w.\"])-?\d+(?:\.\d+)?(?![\w\"])")
EXPECTATION_CHECKS = ("unmet-expectation", "unexpected-deviation")  # they fail a trial whose outcome passes
_FIRST_CHECKS = ("wrong-effect", "duplicate-effect")  # a wrong amount comes before a duplicate


def check_rank(finding: Finding) -> tuple[int, bool]:
    first = _FIRST_CHECKS.index(finding.check) if finding.check in _FIRST_CHECKS else len(_FIRST_CHECKS)
    return first, not (finding.check == "wrong-effect" and _changes_a_number(finding))


def main_finding(trial: Trial) -> Finding:
    """The finding that gave the trial its outcome."""
    gray = trial.outcome is Outcome.INCONCLUSIVE
    deciding = [f for f in trial.findings if f.outcome is trial.outcome or (gray and f.needs_review)]
    if trial.passed is False and not deciding:  # it fails on what was expected of it
        deciding = [finding for finding in trial.findings if finding.check in EXPECTATION_CHECKS]
    fallback = Finding("", None, "", trial.outcome)
    return min(deciding, key=lambda finding: (finding.needs_review != gray, check_rank(finding)), default=fallback)


def _changes_a_number(finding: Finding) -> bool:
    expected = {float(number) for number in _NUMBER.findall(finding.expected)}
    got = {float(number) for number in _NUMBER.findall(finding.got)}
    return bool(expected - got and got - expected)
