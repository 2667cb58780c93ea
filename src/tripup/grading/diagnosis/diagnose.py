"""Puts a trial's diagnosis together."""

from collections.abc import Mapping

from msgspec.structs import replace

from tripup.core.diagnosis import Diagnosis, Moment
from tripup.core.verdicts import FAILING, Finding, Outcome, Trial
from tripup.grading.checks.base import Evidence
from tripup.grading.checks.grounding.causes import root_cause
from tripup.grading.diagnosis import course
from tripup.grading.diagnosis.harms import early_writes, harms
from tripup.grading.diagnosis.layers import layer
from tripup.grading.diagnosis.origin import origin
from tripup.grading.diagnosis.taxonomy import leading, mode_of


def diagnosed(
    trial: Trial, evidence: Evidence, findings: list[Finding], places: Mapping[int, int] | None = None
) -> Trial:
    """The trial with its diagnosis and root cause. `places` gives the message of each step of a trace."""
    if trial.outcome in (*FAILING, Outcome.MISLED) or trial.passed is False:
        found = diagnose(evidence, trial.outcome, findings)
        found = found if places is None else _placed(found, places)
        return replace(trial, diagnosis=found, root_cause=found.origin.step if found.origin else None)
    step = root_cause(evidence, findings) if trial.needs_review else None
    return replace(trial, diagnosis=None, root_cause=step if places is None else places.get(step or 0))


def diagnose(evidence: Evidence, outcome: Outcome, findings: list[Finding]) -> Diagnosis:
    steps = range(1, len(evidence.trial.calls) + 1)
    findings = [one if one.step in steps else replace(one, step=None) for one in findings]  # a plugin's may be any
    finding = leading(findings, outcome) or Finding("", None, "", outcome)
    mode, began = mode_of(finding), origin(evidence, finding)
    start, struck = (course.beginning(began), began.call) if began else (None, None)
    blamed = layer(evidence, finding, began)
    return Diagnosis(
        summary=f"{start.what}; the agent {mode.deed}" if start and start.what else f"the agent {mode.deed}",
        mode=mode.name,
        mast=mode.mast,
        origin=start,
        noticed=course.noticed(evidence, struck) if struck else None,
        decided=course.decided(evidence, finding),
        gave_up=course.gave_up(evidence, finding, struck),
        layer=blamed[0] if blamed else None,
        layer_evidence=blamed[1] if blamed else "",
        harms=harms(evidence, findings),
        early_writes=early_writes(evidence),
    )


def _placed(found: Diagnosis, places: Mapping[int, int]) -> Diagnosis:
    def moved(moment: Moment) -> Moment:
        return Moment(places[moment.step], moment.what)

    moments = {name: getattr(found, name) for name in ("origin", "noticed", "decided", "gave_up")}
    return replace(
        found,
        **{name: moved(moment) for name, moment in moments.items() if moment},
        harms=[replace(harm, step=places[harm.step]) for harm in found.harms],
        early_writes=list(map(moved, found.early_writes)),
    )
