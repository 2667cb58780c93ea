"""Writes SARIF 2.1.0, with a result for each problem, for code scanning and for annotations on a pull request.

It holds nothing that the agent, its model or its tools said, since a scanner shows it to more people than a run's logs.
"""

import hashlib
from collections import Counter
from collections.abc import Iterator
from importlib.metadata import version
from os.path import relpath
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from tripup.core import words
from tripup.core.locations import repository_root
from tripup.core.text import count
from tripup.report import changed_writes, json_report
from tripup.report.problems import FailureGroup
from tripup.report.summary import Summary

Json = dict[str, Any]
_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_CHANGED_WRITES = "changed-writes"
# In a message, square brackets would make a link, and braces a placeholder.
_ESCAPES = str.maketrans({"[": r"\[", "]": r"\]", "{": "{{", "}": "}}"})


class _Paths(NamedTuple):
    """The folders that a report's paths start from."""

    project: Path
    repository: Path

    def location(self, file: str, line: int | None = None) -> Json:
        """Returns a SARIF location for a file of the project, by its path from the top of the repository."""
        uri = quote(relpath(self.project / file, self.repository), errors="replace")
        physical: Json = {"artifactLocation": {"uri": uri, "uriBaseId": "%SRCROOT%"}}
        if line:
            physical["region"] = {"startLine": line}
        return {"physicalLocation": physical}


def dump(summary: Summary, root: Path) -> list[bytes]:
    """Returns the log, in chunks for `files.write`. `root` is the project's folder."""
    project = root.resolve()
    results = list(_results(summary, _Paths(project, repository_root(project))))
    _make_fingerprints_unique(results)
    rule_ids = sorted({result["ruleId"] for result in results})
    rules = [{"id": rule, "shortDescription": {"text": rule.replace("-", " ")}} for rule in rule_ids]
    run = {
        "tool": {"driver": {"name": "tripup", "version": version("tripup"), "rules": rules}},
        "invocations": [{"executionSuccessful": summary.run.finished, "exitCode": summary.exit_code}],
        "results": results,
    }
    return json_report.pretty({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]})


def _results(summary: Summary, paths: _Paths) -> Iterator[Json]:
    for problem in summary.problems:
        yield _result(problem, "error", summary, paths)
    for problem in summary.accepted:
        if problem.example.passed is not None:
            entry = summary.acceptances.get((problem.example.id, problem.example.model))
            reason = (entry and entry.reason) or "accepted with `tripup accept`"
            suppression = {"kind": "external", "status": "accepted", "justification": reason}
            yield _result(problem, "error", summary, paths) | {"suppressions": [suppression]}
    for problem in summary.warnings:
        yield _result(problem, "warning", summary, paths)
    for baseline in summary.changed_baselines:
        yield {
            "ruleId": _CHANGED_WRITES,
            "level": "error",
            "message": {"text": f"{baseline.title}. Fix: {changed_writes.FIX}."},
            "locations": [paths.location(baseline.file)] if baseline.file else [],
            "partialFingerprints": _fingerprints(_CHANGED_WRITES, baseline.file),
            "suppressions": [],
        }


def _result(problem: FailureGroup, level: str, summary: Summary, paths: _Paths) -> Json:
    remedy = problem.finding.remedy
    frame = problem.frame
    rule = problem.finding.check or problem.outcome.value
    if remedy and problem.finding.outcome:
        rule = remedy.kind
    if frame is None:
        identity = [rule, problem.title]
        locations = [paths.location(file) for file in _agents_files(problem, summary, paths.project)[:1]]
    else:
        anchor = (remedy and remedy.helper) or frame  # the same, whichever of the helper's callers were tried
        identity = [rule, anchor.file, anchor.function]
        locations = [paths.location(frame.file, frame.line)]
    if problem.finding.outcome is None:  # a run has one warning of each check, wherever its example is
        identity = [rule]
    related = [
        paths.location(other.file, other.line) | {"id": number, "message": {"text": count(trials, "trial")}}
        for number, (other, trials) in enumerate(problem.other_frames)
    ]
    return {
        "ruleId": rule,
        "level": level,
        "message": {"text": _message(problem).translate(_ESCAPES)},
        "locations": locations,
        "relatedLocations": related,
        "partialFingerprints": _fingerprints(*identity),
        "suppressions": [],
        "properties": {"outcome": problem.outcome, "trials": problem.trials, "clears": problem.clears},
    }


def _message(problem: FailureGroup) -> str:
    if problem.finding.outcome:
        lead = f"{problem.line}: the agent {words.MEANINGS[problem.outcome]}"
    else:
        lead = f"{problem.title}, {count(problem.trials, 'trial')}"
    parts = [
        ("Faults", words.listed(problem.faults)),
        ("Library", problem.library_line),
        ("Fix", problem.fix),
        ("Clears", problem.clears_line),
        ("Again", words.next_step(problem.example)[1]),
    ]
    return "\n".join([f"{lead}.", *(f"{label}: {text}" for label, text in parts if text)])


def _agents_files(problem: FailureGroup, summary: Summary, project: Path) -> list[str]:
    """Returns files to show a problem at when no line is known, since GitHub refuses a result that names none."""
    commands = [scenario.command for scenario in summary.scenarios if scenario.id == problem.example.scenario]
    names = [*(word for command in commands for word in command[1:] + command[:1]), "tripup.toml"]
    return [name for name in names if _is_in_project(name, project)]


def _is_in_project(name: str, project: Path) -> bool:
    try:
        return (project / name).is_file() and (project / name).resolve().is_relative_to(project)
    except (OSError, ValueError):  # a task is no file name, and may be too long for one
        return False


def _fingerprints(*identity: str) -> dict[str, str]:
    """Returns a result's fingerprint. It holds no line number and no trial, so it outlives edits and other plans."""
    return {"tripupProblem/v1": hashlib.sha256("\0".join(identity).encode(errors="replace")).hexdigest()[:32]}


def _make_fingerprints_unique(results: list[Json]) -> None:
    """Numbers the results that share a fingerprint, such as two calls in one function, in the order of their lines."""

    def line_of(result: Json) -> int:
        regions = [location["physicalLocation"].get("region", {}) for location in result["locations"]]
        return max((region.get("startLine", 0) for region in regions), default=0)

    seen: Counter[str] = Counter()
    for result in sorted(results, key=line_of):
        for name, value in result["partialFingerprints"].items():
            seen[value] += 1
            result["partialFingerprints"][name] = f"{value}:{seen[value]}"
