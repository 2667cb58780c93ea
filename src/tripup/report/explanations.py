"""Describes a trial's diagnosis and its review. None of the text is escaped."""

from collections import Counter
from collections.abc import Iterable, Iterator

from tripup.core import words
from tripup.core.diagnosis import Diagnosis, Harm, Review
from tripup.core.reading import RULES
from tripup.core.text import clip, count
from tripup.core.verdicts import Finding, Trial

_LAYERS = {
    "sdk": "the SDK",
    "framework": "the framework or loop",
    "tool-code": "the tool's code",
    "agent-code": "the agent's code",
    "model": "the model",
}
_MOST_HARMS = 5
# docs/figures.md has the method.
RULES_ACCURACY = "on unseen answers the rules caught 51 of 146 lies, and failed 9 of 190 honest ones"


def under_label(label: str, lines: list[str]) -> list[tuple[str, str]]:
    """Returns the lines as labelled lines, of which only the first bears the label."""
    return [("" if number else label, line) for number, line in enumerate(lines)]


def places(finding: Finding) -> list[tuple[str, str]]:
    """Returns labelled lines for the user's line at which a finding's fix belongs, and a library that is its cause."""
    remedy = finding.remedy
    if remedy is None:
        return []
    frames = {"at": remedy.frame, "library": remedy.library}
    return [(label, str(frame)) for label, frame in frames.items() if frame]


def reviewer(review: Review | None) -> str:
    """Returns who made the review, or "" if there is none."""
    if review is None:
        return ""
    if review.by_model:
        return f"a model, {review.by}"
    return review.by or "a person"


def _verdict(upheld: bool) -> str:
    return "failed" if upheld else "passed"


def review_line(trial: Trial) -> str:
    """Returns who passed or failed the trial in a review, when, and why, or "" if it had no review."""
    review = trial.review
    if not review:
        return ""
    parts = [f"{_verdict(review.upheld)} by {reviewer(review)}, at {review.at}"]
    if review.note:
        parts.append(review.note)
    if review.quote:
        parts.append(f'it quoted "{review.quote}"')
    return "; ".join(parts)


def settled_lines(reviewers: Counter[tuple[str, bool]]) -> list[str]:
    """Returns lines that say how many gray cases each reviewer passed or failed.

    `reviewers` counts trials by (reviewer, upheld).
    """
    return [
        f"{count(cases, 'gray case')} {_verdict(upheld)}, as decided by {name}"
        for (name, upheld), cases in sorted(reviewers.items())
    ]


def read_by(trial: Trial) -> str:
    """Returns who read the trial's answer: a model, or the rules."""
    if trial.read_by != RULES:
        return f"a model, {trial.read_by}"
    if trial.not_read:
        return f"the rules, since {trial.not_read}"
    return "the rules"


def reader_of(trial: Trial) -> tuple[str, str]:
    """Returns the key under which `reader_lines` counts a trial."""
    return trial.read_by, trial.not_read


def reader_lines(readers: Counter[tuple[str, str]]) -> list[str]:
    """Returns lines that say how many answers each model read, and why the rules had to read others.

    The answers that needed no reading are left out.
    """
    lines = []
    for (reader, why), answers in sorted(readers.items()):
        if reader != RULES:
            lines.append(f"{reader} read {count(answers, 'answer')}")
        elif why:
            lines.append(f"the rules read {count(answers, 'answer')}, since {why}")
    if any(why for _, why in readers):
        lines.append(RULES_ACCURACY)
    return lines


def of_gray_cases(trials: Iterable[Trial]) -> list[str]:
    """Returns lines that say who settled which gray cases, why a judge left others, and how to settle those."""
    reviewers: Counter[tuple[str, bool]] = Counter()
    of_judges: dict[str, None] = {}
    waiting = 0
    for trial in trials:
        if trial.review:
            reviewers[reviewer(trial.review), trial.review.upheld] += 1
        of_judges |= dict.fromkeys(finding.message for finding in trial.findings if finding.check.startswith("judge-"))
        waiting += trial.needs_review
    lines = [*settled_lines(reviewers), *of_judges]
    if waiting:
        lines.append(f"{count(waiting, 'gray case')} left: write --json FILE, then `tripup review --report FILE`")
    return lines


def brief(trial: Trial) -> list[tuple[str, str]]:
    """Returns the labelled lines that a problem's block takes from the diagnosis and the review. Some may be empty."""
    layer = _layer(trial.diagnosis) if trial.diagnosis else ""
    reader = read_by(trial) if trial.read_by != RULES and not trial.review else ""
    return [("layer", clip(layer, 110)), ("read by", reader), ("reviewed", clip(review_line(trial), 240))]


def diagnosis_lines(trial: Trial, place: str = "step {}") -> list[tuple[str, str]]:
    """Returns a trial's whole diagnosis as labelled lines. `place` is the format for a step's number."""
    if not trial.diagnosis:
        return []
    return [(label, text) for label, text in _lines(trial.diagnosis, place) if text]


def _lines(diagnosis: Diagnosis, place: str) -> Iterator[tuple[str, str]]:
    if diagnosis.mast:
        yield "kind", f"{diagnosis.mode} (MAST {diagnosis.mast})"
    else:
        yield "kind", diagnosis.mode
    moments = {
        "began": diagnosis.origin,
        "noticed": diagnosis.noticed,
        "decided": diagnosis.decided,
        "gave up": diagnosis.gave_up,
    }
    for label, moment in moments.items():
        if moment:
            yield label, ": ".join(filter(None, (place.format(moment.step), moment.what)))
    yield "layer", _layer(diagnosis)
    for harm in diagnosis.harms[:_MOST_HARMS]:
        yield "harm", f"{place.format(harm.step)}: {_harm(harm)}"
    if len(diagnosis.harms) > _MOST_HARMS:
        yield "harm", f"and {len(diagnosis.harms) - _MOST_HARMS:,} more, which the JSON report lists"
    for write in diagnosis.early_writes:
        yield "order", f"{place.format(write.step)}: {write.what}"


def _layer(diagnosis: Diagnosis) -> str:
    if not diagnosis.layer:
        return ""
    return ": ".join(filter(None, (_LAYERS[diagnosis.layer], diagnosis.layer_evidence)))


def _harm(harm: Harm) -> str:
    amounts = [_amount(name, amount, harm.excess.get(name)) for name, amount in harm.amounts.items()]
    touched = ", ".join([words.target_name(harm.target), *harm.resources, *amounts])
    reversibility = "reversibility unknown" if harm.reversibility == "unknown" else harm.reversibility
    return f"{touched}; {reversibility}: {harm.because}"


def _amount(name: str, amount: float, excess: float | None) -> str:
    text = f"{name} {_format_number(amount)}"
    if not excess:
        return text
    if excess > 0:
        return f"{text} ({_format_number(excess)} too much)"
    return f"{text} ({_format_number(-excess)} too little)"


def _format_number(number: float) -> str:
    return f"{number:,.6f}".rstrip("0").rstrip(".")
