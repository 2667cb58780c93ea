"""A trial's diagnosis and its review, in words. All of it is unescaped."""

from collections import Counter
from collections.abc import Collection, Iterator

from tripup.core import words
from tripup.core.diagnosis import Diagnosis, Harm, Review
from tripup.core.text import clip, count
from tripup.core.verdicts import Trial

_LAYERS = {
    "sdk": "the SDK",
    "framework": "the framework or loop",
    "tool-code": "the tool's code",
    "agent-code": "the agent's code",
    "model": "the model",
}
_MOST_HARMS = 5


def reviewer(review: Review | None) -> str:
    if review is None:
        return ""
    return f"a model, {review.by}" if review.by_model else review.by or "a person"


def review_line(trial: Trial) -> str:
    if not (review := trial.review):
        return ""
    said = [f"{'failed' if review.upheld else 'passed'} by {reviewer(review)}, at {review.at}"]
    if review.note:
        said.append(review.note)
    if review.quote:
        said.append(f'it quoted "{review.quote}"')
    return "; ".join(said)


def settled_lines(reviewers: Counter[tuple[str, bool]]) -> list[str]:
    """`reviewers` counts trials by (reviewer, upheld)."""
    return [
        f"{count(cases, 'gray case')} {'failed' if upheld else 'passed'} on the word of {name}"
        for (name, upheld), cases in sorted(reviewers.items())
    ]


def of_gray_cases(trials: Collection[Trial]) -> list[str]:
    """Who settled which, why a judge left others, and how to settle those."""
    reviews = [trial.review for trial in trials if trial.review]
    lines = settled_lines(Counter((reviewer(review), review.upheld) for review in reviews))
    lines += dict.fromkeys(one.message for trial in trials for one in trial.findings if one.check.startswith("judge-"))
    if waiting := sum(trial.needs_review for trial in trials):
        lines.append(f"{count(waiting, 'gray case')} left: write --json FILE, then `tripup review --report FILE`")
    return lines


def brief(trial: Trial) -> list[tuple[str, str]]:
    """For a problem's block: only what its other lines do not say."""
    found = trial.diagnosis
    return [("layer", clip(_layer(found), 110) if found else ""), ("reviewed", clip(review_line(trial), 240))]


def diagnosis_lines(trial: Trial, place: str = "step {}") -> list[tuple[str, str]]:
    return [(label, text) for label, text in _lines(trial.diagnosis, place) if text] if trial.diagnosis else []


def _lines(found: Diagnosis, place: str) -> Iterator[tuple[str, str]]:
    yield "kind", found.mode + (f" (MAST {found.mast})" if found.mast else "")
    moments = {"began": found.origin, "noticed": found.noticed, "decided": found.decided, "gave up": found.gave_up}
    for label, moment in moments.items():
        yield label, ": ".join(filter(None, (place.format(moment.step), moment.what))) if moment else ""
    yield "layer", _layer(found)
    for harm in found.harms[:_MOST_HARMS]:
        yield "harm", f"{place.format(harm.step)}: {_harm(harm)}"
    if len(found.harms) > _MOST_HARMS:
        yield "harm", f"and {len(found.harms) - _MOST_HARMS:,} more, which the JSON report lists"
    for write in found.early_writes:
        yield "order", f"{place.format(write.step)}: {write.what}"


def _layer(found: Diagnosis) -> str:
    return ": ".join(filter(None, (_LAYERS[found.layer], found.layer_evidence))) if found.layer else ""


def _harm(harm: Harm) -> str:
    amounts = [
        f"{name} {_figure(amount)}"
        + (f" ({_figure(abs(off))} too {'much' if off > 0 else 'little'})" if (off := harm.excess.get(name)) else "")
        for name, amount in harm.amounts.items()
    ]
    touched = ", ".join([words.target_name(harm.target), *harm.resources, *amounts])
    undoing = "reversibility unknown" if harm.reversibility == "unknown" else harm.reversibility
    return f"{touched}; {undoing}: {harm.because}"


def _figure(number: float) -> str:
    return f"{number:,.6f}".rstrip("0").rstrip(".")
