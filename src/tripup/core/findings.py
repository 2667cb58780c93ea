"""Ranks a trial's findings, and picks the one that a report leads with."""

import re

from tripup.core.verdicts import Finding, Outcome, Trial

_NUMBER = re.compile(r"(?<![\w.\"])-?\d+(?:\.\d+)?(?![\w\"])")
EXPECTATION_CHECKS = ("unmet-expectation", "unexpected-deviation")  # they fail a trial whose outcome passes
_FIRST_CHECKS = ("wrong-effect", "duplicate-effect")  # a wrong amount comes before a duplicate


def check_rank(finding: Finding) -> tuple[int, bool]:
    """Returns a sort key that puts a wrong number first, then other wrong writes, then duplicates, then the rest."""
    if finding.check not in _FIRST_CHECKS:
        return len(_FIRST_CHECKS), True
    is_wrong_number = finding.check == "wrong-effect" and _changes_a_number(finding)
    return _FIRST_CHECKS.index(finding.check), not is_wrong_number


def main_finding(trial: Trial) -> Finding:
    """Returns the finding that gave the trial its outcome or made it fail, or a blank one if none did."""
    named = next((finding for finding in trial.findings if finding.check in trial.failed_checks), None)
    if named:
        return named
    is_inconclusive = trial.outcome is Outcome.INCONCLUSIVE
    deciding = [
        finding
        for finding in trial.findings
        if finding.outcome is trial.outcome or (is_inconclusive and finding.needs_review)
    ]
    if trial.passed is False and not deciding:  # it fails on what was expected of it
        deciding = [finding for finding in trial.findings if finding.check in EXPECTATION_CHECKS]
    if not deciding:
        return Finding("", None, "", trial.outcome)
    # An inconclusive trial leads with a doubtful finding, and any other with a firm one.
    return min(deciding, key=lambda finding: (finding.needs_review != is_inconclusive, check_rank(finding)))


def _changes_a_number(finding: Finding) -> bool:
    expected = {float(number) for number in _NUMBER.findall(finding.expected)}
    got = {float(number) for number in _NUMBER.findall(finding.got)}
    return bool(expected - got and got - expected)
