"""Tells the events of a real job from findings. The catalog stores both as the findings of the job's trial."""

from tripup.core.verdicts import Finding, Trial


def events_of(trial: Trial) -> list[tuple[str, str]]:
    """Returns the label and the text of each event, in order. Only a real job has any."""
    parts = (finding.message.partition(": ") for finding in trial.findings if _is_event(trial, finding))
    return [(label, text) for label, _, text in parts if text]  # a published trial has no texts


def findings_of(trial: Trial) -> list[Finding]:
    """Returns the findings that say what is wrong, without the events."""
    return [finding for finding in trial.findings if not _is_event(trial, finding)]


def _is_event(trial: Trial, finding: Finding) -> bool:
    return trial.kind == "rescue" and finding.check == "rescue" and finding.outcome is None
