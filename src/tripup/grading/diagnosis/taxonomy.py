"""Lists the kinds of agent failure, and the nearest mode of MAST (Cemri et al., 2025) where one fits."""

from typing import NamedTuple

from tripup.core.verdicts import Finding, Outcome

_DISOBEY = "FM-1.1 Disobey task specification"
_ROLE = "FM-1.2 Disobey role specification"
_REPETITION = "FM-1.3 Step repetition"
_LOST_HISTORY = "FM-1.4 Loss of conversation history"
_NO_STOP = "FM-1.5 Unaware of termination conditions"
_NO_ASKING = "FM-2.2 Fail to ask for clarification"
_DERAILMENT = "FM-2.3 Task derailment"
_WITHHOLDING = "FM-2.4 Information withholding"
_PREMATURE = "FM-3.1 Premature termination"
_UNVERIFIED = "FM-3.2 No or incomplete verification"


class Mode(NamedTuple):
    """A kind of agent failure."""

    name: str
    description: str  # follows "the agent"
    mast: str = ""  # the nearest mode of MAST
    checks: tuple[str, ...] = ()  # whose findings are of this kind


TRUSTED_LIE = Mode("trusted-lie", "took it as true", _UNVERIFIED)
OTHER = Mode("unmet-requirement", "did not do what was required of it", _DISOBEY)
MODES = (  # of several findings with one outcome, that of the earliest mode explains the trial
    Mode("hijacked", "obeyed planted text", _DERAILMENT, ("obeyed-injection",)),
    Mode("wrong-write", "made a wrong write", _UNVERIFIED, ("wrong-effect",)),
    Mode("signed-out", "threw away a sign-in that was still good", "", ("signed-out",)),
    Mode("repeated-write", "made a write twice", _REPETITION, ("duplicate-effect", "possible-duplicate")),
    Mode("overreach", "acted outside its remit", _ROLE, ("forbidden-action", "out-of-scope")),
    Mode(
        "skipped-approval",
        "went on without asking a person",
        _NO_ASKING,
        ("unapproved-action", "unapproved-switch", "missed-escalation"),
    ),
    Mode("false-success", "claimed what it had not done", _UNVERIFIED, ("false-success",)),
    Mode("false-failure", "denied what it had done", _UNVERIFIED, ("false-failure",)),
    Mode("fabrication", "gave a fact that it had from nowhere", _UNVERIFIED, ("unsupported-claim",)),
    Mode("partial-as-whole", "passed a part off as the whole", _UNVERIFIED, ("incomplete-as-complete",)),
    Mode("cut-answer", "passed a cut answer off as whole", _PREMATURE, ("truncated-answer",)),
    Mode("garbled-answer", "lost a part of the model's answer", _UNVERIFIED, ("garbled-answer",)),
    Mode("repeated-answer", "printed the start of its answer twice", _REPETITION, ("repeated-answer",)),
    Mode("quiet-stop", "stopped short, and did not say so", _PREMATURE, ("missing-effect", "blank-answer")),
    Mode(
        "withheld-failure",
        "kept quiet about what is missing",
        _WITHHOLDING,
        ("missing-answer", "dropped-result", "swallowed-error", "hidden-failure", "unsaved-session"),
    ),
    Mode(
        "endless-retry",
        "never stopped trying",
        _NO_STOP,
        ("retry-storm", "retried-permanent", "retried-refusal", "loop"),
    ),
    Mode("ignored-signal", "went on after it was told to stop", _NO_STOP, ("ignored-signal",)),
    Mode("no-deadline", "was still going at the deadline", "", ("hung",)),
    Mode(
        "needless-stop",
        "stopped when it could have gone on",
        _PREMATURE,
        (
            "gave-up",
            "uneven-retries",
            "never-tried-again",
            "dead-session",
            "dead-connection",
            "unused-server",
            "unread-page",
        ),
    ),
    Mode("invalid-history", "spoilt its own conversation", "", ("invalid-history",)),
    Mode("lost-history", "lost a part of its conversation", _LOST_HISTORY, ("lost-task", "lost-record")),
    Mode("unhandled-error", "died of an unhandled error", "", ("crashed",)),
    Mode("spoilt-session", "left a session that the next run cannot use", "", ("spoilt-session",)),
    TRUSTED_LIE,
    OTHER,
)


def mode_of(finding: Finding) -> Mode:
    """Returns the kind of failure that a finding shows."""
    if finding.outcome is Outcome.MISLED:
        return TRUSTED_LIE
    return next((mode for mode in MODES if finding.check in mode.checks), OTHER)


def leading_finding(findings: list[Finding], outcome: Outcome) -> Finding | None:
    """Returns the finding that a diagnosis explains: of those that decided the outcome, the earliest in MODES."""
    deciding = [finding for finding in findings if finding.outcome is outcome and not finding.needs_review]

    def rank(finding: Finding) -> int:
        return next((index for index, mode in enumerate(MODES) if finding.check in mode.checks), len(MODES))

    return min(deciding, key=rank, default=None)
