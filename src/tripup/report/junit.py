"""JUnit XML: a test for each trial and each threshold. What is accepted or inconclusive is skipped."""

from collections.abc import Iterable, Iterator
from xml.sax.saxutils import escape, quoteattr

from tripup.core import words
from tripup.core.findings import main_finding
from tripup.core.text import clip, printable
from tripup.core.verdicts import Trial
from tripup.report import explanations, gate
from tripup.report.problems import evidence
from tripup.report.summary import Summary


def dump(summary: Summary, trials: Iterable[Trial]) -> Iterator[bytes]:
    return (f"{line}\n".encode() for line in _lines(summary, trials))


def _lines(summary: Summary, trials: Iterable[Trial]) -> Iterator[str]:
    met = [threshold.met for threshold in summary.thresholds]
    counts = {
        "tests": summary.tally.total() + len(met),
        "failures": summary.standings["failed"] + met.count(False),
        "errors": 0,
        "skipped": summary.standings["accepted"] + summary.standings["inconclusive"] + met.count(None),
    }
    yield '<?xml version="1.0" encoding="UTF-8"?>'
    yield _tag("testsuites", name="tripup", **counts)
    yield _tag("testsuite", name="tripup", timestamp=summary.run.started[:19], **counts)
    yield "<properties>"
    about = [("question", summary.question), ("build", summary.run.build), *(("input", i) for i in summary.inputs)]
    for name, value in [*about, *(("limit", limit) for limit in summary.limits)]:
        yield _tag("property", name=name, value=value) + "</property>"
    yield "</properties>"
    names = {scenario.id: words.scenario_name(scenario) for scenario in summary.scenarios}
    for trial in trials:
        sample = f"sample {trial.repeat + 1}" if summary.statistics.repeats > 1 else ""
        name = " ".join(filter(None, (trial.spec or words.faults_line(trial), trial.model, sample, f"[{trial.id}]")))
        case = _tag("testcase", classname=names.get(trial.scenario, "tripup"), name=name, time=trial.cost.duration)
        yield f"{case}{_result(trial, gate.standing(trial, summary.acceptances))}</testcase>"
    for threshold in summary.thresholds:
        result = "" if threshold.met else _element("skipped" if threshold.met is None else "failure", threshold.text)
        yield _tag("testcase", classname="thresholds", name=threshold.text.partition(":")[0]) + f"{result}</testcase>"
    yield "</testsuite>\n</testsuites>"


def _result(trial: Trial, standing: gate.Standing) -> str:
    if standing == "passed":
        reviewed = escape(printable(explanations.review_line(trial)))
        return f"<system-out>{reviewed}</system-out>" if reviewed else ""
    finding = main_finding(trial)
    message = ": ".join(filter(None, (trial.outcome, clip(finding.message, 300))))
    lines = [*evidence(trial, finding), words.next_step(trial)]
    text = "\n".join(f"{label:<10}{clip(line, 2000)}" for label, line in lines)
    if standing == "failed":
        return _element("failure", message, text, type=finding.check or trial.outcome)
    return _element("skipped", f"accepted, {message}" if standing == "accepted" else message, text)


def _element(kind: str, message: str, text: str = "", **attributes: object) -> str:
    return f"{_tag(kind, message=message, **attributes)}{escape(printable(text))}</{kind}>"


def _tag(kind: str, /, **attributes: object) -> str:
    pairs = (f"{name}={quoteattr(printable(str(value)))}" for name, value in attributes.items())
    return f"<{kind} {' '.join(pairs)}>"
