"""Puts a trial's diagnosis together."""

from collections.abc import Mapping

from msgspec.structs import replace

from tripup.core.diagnosis import Diagnosis, Moment
from tripup.core.verdicts import FAILING, Finding, Outcome, Trial
from tripup.grading.checks.base import Evidence
from tripup.grading.checks.grounding.causes import root_cause
from tripup.grading.diagnosis import course
from tripup.grading.diagnosis.harms import early_writes, harms
from tripup.grading.diagnosis.layers import blame_layer
from tripup.grading.diagnosis.origin import find_origin
from tripup.grading.diagnosis.remedies import with_remedies
from tripup.grading.diagnosis.taxonomy import leading_finding, mode_of


def with_diagnosis(
    trial: Trial, evidence: Evidence, findings: list[Finding], places: Mapping[int, int] | None = None
) -> Trial:
    """Returns the trial with its diagnosis and root cause, and with the location and remedy of each finding.

    For a trace, `places` maps each step to the index of its message, which the result then gives in place of steps.
    """
    if trial.outcome in (*FAILING, Outcome.MISLED) or trial.passed is False:
        diagnosis = diagnose(evidence, trial.outcome, findings)
        if places is not None:
            diagnosis = _renumbered(diagnosis, places)
        step = diagnosis.origin.step if diagnosis.origin else None
        located = with_remedies(evidence, findings, diagnosis.layer)
        return replace(trial, findings=located, diagnosis=diagnosis, root_cause=step)
    step = None
    if trial.needs_review:
        step = root_cause(evidence, findings)
    if places is not None:
        step = places.get(step or 0)
    return replace(trial, findings=with_remedies(evidence, findings, None), diagnosis=None, root_cause=step)


def diagnose(evidence: Evidence, outcome: Outcome, findings: list[Finding]) -> Diagnosis:
    """Explains the finding that decided a trial's outcome: where it began, whose code is at fault, and the harm."""
    findings = [_with_valid_step(finding, evidence) for finding in findings]
    finding = leading_finding(findings, outcome) or Finding("", None, "", outcome)
    mode = mode_of(finding)
    origin = find_origin(evidence, finding)
    diagnosis = Diagnosis(summary=f"the agent {mode.description}", mode=mode.name, mast=mode.mast)
    first_bad = None
    if origin:
        first_bad = origin.call
        diagnosis.origin = course.beginning(origin)
        diagnosis.noticed = course.noticed(evidence, first_bad)
        if diagnosis.origin.what:
            diagnosis.summary = f"{diagnosis.origin.what}; {diagnosis.summary}"
    blame = blame_layer(evidence, finding, origin)
    if blame:
        diagnosis.layer, diagnosis.layer_evidence = blame
    diagnosis.decided = course.decided(evidence, finding)
    diagnosis.gave_up = course.gave_up(evidence, finding, first_bad)
    diagnosis.harms = harms(evidence, findings)
    diagnosis.early_writes = early_writes(evidence)
    return diagnosis


def _with_valid_step(finding: Finding, evidence: Evidence) -> Finding:
    """Drops a step that the trial does not have, since a plugin's check may give any."""
    if finding.step in range(1, len(evidence.trial.calls) + 1):
        return finding
    return replace(finding, step=None)


def _renumbered(diagnosis: Diagnosis, places: Mapping[int, int]) -> Diagnosis:
    def moved(moment: Moment) -> Moment:
        return Moment(places[moment.step], moment.what)

    moments = {name: getattr(diagnosis, name) for name in ("origin", "noticed", "decided", "gave_up")}
    return replace(
        diagnosis,
        **{name: moved(moment) for name, moment in moments.items() if moment},
        harms=[replace(harm, step=places[harm.step]) for harm in diagnosis.harms],
        early_writes=list(map(moved, diagnosis.early_writes)),
    )
