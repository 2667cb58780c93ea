"""The gate's phases, a trial's deviation and a fault's path between agents, in words."""

from collections.abc import Iterator

from tripup.core import words
from tripup.core.terminal import Style
from tripup.core.verdicts import Trial
from tripup.report.markup import prose, table
from tripup.store.gate_record import GateRecord, Phase, Status

_LOOKS = {Status.PASSED: "green", Status.FAILED: "red", Status.INCONCLUSIVE: "yellow"}


def status(phase: Phase) -> str:
    return phase.status.replace("-", " ")


def result(phase: Phase) -> str:
    worst = phase.worst
    return phase.why + (f"; worst deviation {worst.score:.2f}, {worst.band}" if worst else "")


def terms(record: GateRecord) -> str:
    profile = record.profile
    samples = "1 sample" if profile.repeats == 1 else f"{profile.repeats} samples"
    return (
        f"{profile.risk} risk, {profile.basis}: phases 1 to {profile.phases}, {samples} of each case, "
        f"every deviation below {profile.deviation_below:.2f}; a pass holds for {profile.valid_days} days"
    )


def console(record: GateRecord | None, style: Style) -> Iterator[str]:
    if record:
        yield style.field("gate", terms(record), indent=0)
        for phase in record.phases:
            label = style(status(phase).ljust(15), _LOOKS.get(phase.status, "dim"))
            yield f"phase {phase.number}   {phase.name:<28} {label} {style(result(phase))}"


def markdown(record: GateRecord | None) -> Iterator[str]:
    if record:
        rows = [[f"{phase.number}. {phase.name}", status(phase), prose(result(phase))] for phase in record.phases]
        yield from ("### The gate", prose(f"{terms(record)}."), table(["Phase", "Status", "Result"], rows))


def evidence(trial: Trial, always: bool = False) -> list[tuple[str, str]]:
    """Labelled lines about one trial. A deviation that is low says no more than the outcome does."""
    lines = []
    if (drift := trial.deviation) and drift["score"] and (always or drift["band"] in ("critical", "catastrophic")):
        moved = [f"{name} {value:.2f}" for name, value in drift["dimensions"].items() if value]
        lines.append(("deviation", f"{drift['score']:.2f}, {drift['band']} ({words.listed(moved)})"))
    if trial.spread and trial.spread["summary"] and (always or trial.spread["path"]):
        lines.append(("path", trial.spread["summary"]))
    return lines
