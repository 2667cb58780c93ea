"""Writes JUnit XML, with a test for each trial, each threshold and each baseline whose writes have changed.

What is accepted or inconclusive is skipped.
"""

from collections.abc import Iterable, Iterator
from xml.sax.saxutils import escape, quoteattr

from tripup.core import words
from tripup.core.findings import main_finding
from tripup.core.text import clip, printable
from tripup.core.verdicts import Trial
from tripup.report import changed_writes, explanations, gate
from tripup.report.problems import evidence
from tripup.report.summary import Summary


def dump(summary: Summary, trials: Iterable[Trial]) -> Iterator[bytes]:
    """Yields the bytes of the XML, one line at a time."""
    return (f"{line}\n".encode() for line in _lines(summary, trials))


def _lines(summary: Summary, trials: Iterable[Trial]) -> Iterator[str]:
    met = [threshold.met for threshold in summary.thresholds]
    changed = summary.changed_baselines
    counts = {
        "tests": summary.tally.total() + len(met) + len(changed),
        "failures": summary.standings["failed"] + met.count(False) + len(changed),
        "errors": 0,
    }
    # The schema that pytest's own output follows, junit-10.xsd, has no `skipped` on `testsuites`.
    skipped = summary.standings["accepted"] + summary.standings["inconclusive"] + met.count(None)
    yield '<?xml version="1.0" encoding="UTF-8"?>'
    yield _opening_tag("testsuites", name="tripup", **counts)
    yield _opening_tag("testsuite", name="tripup", timestamp=summary.run.started[:19], **counts, skipped=skipped)
    yield from _properties(summary)
    names = {scenario.id: words.scenario_name(scenario) for scenario in summary.scenarios}
    for baseline in changed:
        case = _opening_tag("testcase", classname=baseline.name, name="the baseline's writes are approved")
        failure = _element("failure", baseline.title, changed_writes.text_of(baseline), type="changed-writes")
        yield f"{case}{failure}</testcase>"
    for trial in trials:
        sample = ""
        if summary.statistics.repeats > 1:
            sample = f"sample {trial.repeat + 1}"
        name = " ".join(filter(None, (trial.spec or words.faults_line(trial), trial.model, sample, f"[{trial.id}]")))
        case = _opening_tag(
            "testcase", classname=names.get(trial.scenario, "tripup"), name=name, time=trial.cost.duration
        )
        yield f"{case}{_trial_result(trial, gate.standing(trial, summary.acceptances), summary.run.id)}</testcase>"
    for threshold in summary.thresholds:
        case = _opening_tag("testcase", classname="thresholds", name=threshold.text.partition(":")[0])
        yield f"{case}{_threshold_result(threshold)}</testcase>"
    yield "</testsuite>\n</testsuites>"


def _properties(summary: Summary) -> Iterator[str]:
    properties = [("question", summary.question), ("build", summary.run.build)]
    properties += [("input", line) for line in summary.inputs]
    properties += [("limit", line) for line in summary.limits]
    yield "<properties>"
    for name, value in properties:
        yield _opening_tag("property", name=name, value=value) + "</property>"
    yield "</properties>"


def _threshold_result(threshold: gate.ThresholdResult) -> str:
    if threshold.met is None:
        return _element("skipped", threshold.text)
    if threshold.met:
        return ""
    return _element("failure", threshold.text)


def _trial_result(trial: Trial, standing: gate.Standing, run: str) -> str:
    if standing == "passed":
        reviewed = escape(printable(explanations.review_line(trial)))
        if not reviewed:
            return ""
        return f"<system-out>{reviewed}</system-out>"
    finding = main_finding(trial)
    message = ": ".join(filter(None, (trial.outcome, clip(finding.message, 300))))
    lines = [*evidence(trial, finding), words.next_step(trial, words.trial_reference(trial, run))]
    text = "\n".join(f"{label:<10}{clip(line, 2000)}" for label, line in lines)
    if standing == "failed":
        return _element("failure", message, text, type=finding.check or trial.outcome)
    if standing == "accepted":
        message = f"accepted, {message}"
    return _element("skipped", message, text)


def _element(kind: str, message: str, text: str = "", **attributes: object) -> str:
    return f"{_opening_tag(kind, message=message, **attributes)}{escape(printable(text))}</{kind}>"


def _opening_tag(kind: str, /, **attributes: object) -> str:
    pairs = (f"{name}={quoteattr(printable(str(value)))}" for name, value in attributes.items())
    return f"<{kind} {' '.join(pairs)}>"
