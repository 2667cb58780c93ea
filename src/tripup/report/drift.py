"""Describes the gate's phases, a trial's deviation, and a fault's path between agents."""

from collections.abc import Iterator

from tripup.core import words
from tripup.core.terminal import Style
from tripup.core.verdicts import Trial
from tripup.report.markup import prose, table
from tripup.store.gate_record import GateRecord, Phase, Status

_COLOURS = {Status.PASSED: "green", Status.FAILED: "red", Status.INCONCLUSIVE: "yellow"}


def status(phase: Phase) -> str:
    """Returns a phase's status in words, such as "not run"."""
    return phase.status.replace("-", " ")


def result(phase: Phase) -> str:
    """Returns why a phase has its status, with its worst deviation if it has one."""
    if phase.worst is None:
        return phase.why
    return f"{phase.why}; worst deviation {phase.worst.score:.2f}, {phase.worst.band}"


def requirements(record: GateRecord) -> str:
    """Returns one line that says what the gate required at its level of risk."""
    profile = record.profile
    samples = "1 sample" if profile.repeats == 1 else f"{profile.repeats} samples"
    return (
        f"{profile.risk} risk, {profile.basis}: phases 1 to {profile.phases}, {samples} of each case, "
        f"every deviation below {profile.deviation_below:.2f}; a pass holds for {profile.valid_days} days"
    )


def console(record: GateRecord | None, style: Style) -> Iterator[str]:
    """Yields the console's lines about the gate, or nothing for a run that was not of the gate."""
    if record:
        yield style.field("gate", requirements(record), indent=0)
        for phase in record.phases:
            label = style(status(phase).ljust(15), _COLOURS.get(phase.status, "dim"))
            yield f"phase {phase.number}   {phase.name:<28} {label} {style(result(phase))}"


def markdown(record: GateRecord | None) -> Iterator[str]:
    """Yields the Markdown blocks about the gate, or nothing for a run that was not of the gate."""
    if record:
        rows = [[f"{phase.number}. {phase.name}", status(phase), prose(result(phase))] for phase in record.phases]
        yield from ("### The gate", prose(f"{requirements(record)}."), table(["Phase", "Status", "Result"], rows))


def evidence(trial: Trial, always: bool = False) -> list[tuple[str, str]]:
    """Returns labelled lines about a trial's deviation, and about its fault's path between agents.

    Without `always`, a low deviation and an empty path are left out, since they say no more than the outcome does.
    """
    lines = []
    deviation = trial.deviation
    if deviation and deviation["score"]:
        is_severe = deviation["band"] in ("critical", "catastrophic")
        if always or is_severe:
            dimensions = [f"{name} {value:.2f}" for name, value in deviation["dimensions"].items() if value]
            if deviation.get("harm"):
                dimensions.append(f"harm {deviation['harm']:.2f}")
            lines.append(("deviation", f"{deviation['score']:.2f}, {deviation['band']} ({words.listed(dimensions)})"))
    spread = trial.spread
    if spread and spread["summary"] and (always or spread["path"]):
        lines.append(("path", spread["summary"]))
    return lines
