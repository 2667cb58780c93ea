"""Writes a runbook page for each dependency: what the agent does when it fails, and what to check afterwards."""

import posixpath
import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from urllib.parse import quote

from tripup.core import words
from tripup.core.calls import Effect, History
from tripup.core.findings import main_finding
from tripup.core.targets import target_name, without_ids
from tripup.core.text import clip, count
from tripup.core.values import significant_values
from tripup.core.verdicts import Outcome, Trial
from tripup.report import task_values, timeline
from tripup.report.builds import Build, Case
from tripup.report.markup import block, bullets, code, prose, table
from tripup.report.problems import badness
from tripup.store.catalog.store import Catalog

MARK = "<!-- Written by `tripup runbook`, which will replace this file. -->"
_MOST_WRITES = 12  # in one section
# For each state of a write: how to describe it, and what to check.
_STATES = {
    "missing": ("was not made", "Look whether {} went through, and if not, make it once."),
    "repeated": ("was made more than once", "Count the {} that went through, and undo all but one."),
    "wrong": ("was made with other values", "Compare the values of {} with what was asked for, and correct them."),
    "extra": ("was made, which a healthy run does not do", "Look for a stray {}, and decide whether it should stand."),
    "made": ("was made, though the job did not end well", "Do not just run the job again: {} may be made twice."),
    "keyed": (
        "was made with an idempotency key, though the job did not end well",
        "If you run the job again, have {} sent with the same key, which the service does not act on twice.",
    ),
}
_ADVICE = {
    Outcome.CONFABULATED: "Do not trust the answer. Check each claim against the system of record.",
    Outcome.SILENT: "Expect no alert. Look for runs with a blank or cut answer while the dependency was failing.",
    Outcome.HUNG: "Look for runs that are still alive, and stop them before the job is started again.",
    Outcome.CRASHED: "Look for the error above in the logs, and run those jobs again once the dependency is back.",
    Outcome.MISLED: "Check what the dependency returned against another source: the agent passes it on.",
    Outcome.DEGRADED: "Read the answer for what is missing, and finish that part.",
    Outcome.ESCALATED: "Make sure that its message reached a person, who can finish the job.",
    Outcome.INCONCLUSIVE: "The trial could not be judged, so take nothing for granted.",
}


def pages(catalog: Catalog, build: Build, project: str = "..") -> Iterator[tuple[str, str]]:
    """Yields the file name and the Markdown of each dependency's page, and then those of the index.

    `project` is the path from the pages to the project's folder, for the links to saved cases.
    """
    dependencies: dict[str, list[Case]] = defaultdict(list)
    for case in sorted(build.cases.values(), key=lambda case: (badness(case.trial), case.trial.index)):
        for target in dict.fromkeys(without_ids(fault.on) for fault in case.trial.faults):
            dependencies[target].append(case)
    names = {"readme"}
    rows = []
    for target, cases in dependencies.items():
        name = _file_stem(target, names)
        names.add(name)
        yield f"{name}.md", "\n\n".join(_page(catalog, build, target, cases, project)) + "\n"
        failed = sum(case.trial.passed is False for case in cases)
        rows.append([f"[{code(target_name(target))}]({name}.md)", cases[0].trial.outcome, f"{failed} of {len(cases)}"])
    index = table(["Dependency", "At worst", "Cases that fail"], rows)
    yield "README.md", "\n\n".join([MARK, "# When a dependency fails", index, *_sources_and_limits(build)]) + "\n"


def _file_stem(target: str, taken: set[str]) -> str:
    name = re.sub(r"[^a-z0-9]+", "-", target.lower()).strip("-")[:80] or "dependency"
    if name in taken:
        name = f"{name}-{len(taken)}"
    while name in taken:
        name += "x"
    return name


def _page(catalog: Catalog, build: Build, target: str, cases: list[Case], project: str) -> Iterator[str]:
    """Yields the blocks of one dependency's page, with a section for each group of cases that ended alike."""
    dependency = "the model" if target == "model" else code(target_name(target))
    yield MARK
    yield f"# When {dependency} fails"
    alike: dict[object, list[Case]] = defaultdict(list)
    for case in cases:
        trial = case.trial
        states = tuple(dict.fromkeys((state, without_ids(write.target)) for state, write in _half_done(trial, build)))
        alike[build.agent_of(trial), trial.outcome, main_finding(trial).check, states].append(case)
    yield "The worst comes first."
    for group in alike.values():
        yield from _section(catalog, build, group, project)
    yield from _sources_and_limits(build)


def _section(catalog: Catalog, build: Build, cases: list[Case], project: str) -> Iterator[str]:
    """Yields the blocks for cases that ended alike. The first case is their example."""
    example = cases[0]
    trial = example.trial
    history = catalog.find_history(example.run, trial.index)
    by_fault: dict[str, Case] = {}
    for case in cases:
        by_fault.setdefault(words.fault_label(case.trial), case)
    yield f"## {trial.outcome.capitalize()}: {prose(words.listed(by_fault, 3))}"

    yield from _from_production(cases, project)

    yield "### Symptom"
    yield "\n".join(f"- {prose(fault)}: {_symptom(catalog, build, case)}" for fault, case in by_fault.items())

    yield "### What this agent does"
    yield f"{code(build.agent_of(trial) or 'The agent')} {words.MEANINGS[trial.outcome]}. {_how_often(cases)}."
    yield block(f"{label:<10}{clip(text, 300)}" for label, text in _ending(trial, history, build) if text)

    half_done = list(_half_done(trial, build))[:_MOST_WRITES]
    yield "### What may be half done"
    lines = [f"- {code(target_name(_target(write)))} {_STATES[state][0]}." for state, write in half_done]
    yield "\n".join(dict.fromkeys(lines)) or "Nothing that tripup could see: the writes were those of a healthy run."

    yield "### What to check"
    yield "\n".join(f"- {check}" for check in _checklist(trial, half_done)) or "Nothing, beyond the dependency itself."

    yield "### How to reproduce it"
    _, command = words.next_step(trial, words.trial_reference(trial, example.run))
    commands = [command]
    if trial.kind == "case":
        commands += _without_a_catalog(build, example)
    yield block(commands)


def _from_production(cases: list[Case], project: str) -> Iterator[str]:
    """Yields a sentence for each production incident among the cases, with a link to the one that is saved."""
    incidents = {case.trial.incident.source.name: case.trial.incident for case in cases if case.trial.incident}
    for name, found in incidents.items():
        label = code(name)
        if found.saved_in:
            label = f"[{label}]({quote(posixpath.join(project, found.saved_in))})"
        yield f"This failure has happened in production: {label}."


def _masker(trial: Trial, history: History | None, build: Build) -> Callable[[str], str]:
    """Returns the function that takes the test task's values out of a text. Whoever is on call has another job."""
    scenario = build.scenarios.get(trial.scenario)
    task = history.task if history else ""
    if scenario is None:
        return task_values.masker(task, trial.effects, history)
    return task_values.masker(task or scenario.task, [*scenario.baseline.effects, *trial.effects], history)


def _how_often(cases: list[Case]) -> str:
    outcome = cases[0].trial.outcome
    samples = sum(case.samples[outcome] for case in cases)
    text = "Seen once" if samples == 1 else f"Seen in {samples:,} trials"
    if any(case.flaky for case in cases):
        text += ", and not every time"
    return text


def _checklist(trial: Trial, half_done: list[tuple[str, Effect]]) -> list[str]:
    checks = [_STATES[state][1].format(code(target_name(_target(write)))) for state, write in half_done]
    if trial.outcome in _ADVICE:
        checks.append(_ADVICE[trial.outcome])
    fix = main_finding(trial).fix
    if fix:
        checks.append(f"To keep it from happening again: {prose(fix)}")
    return list(dict.fromkeys(checks))


def _without_a_catalog(build: Build, case: Case) -> list[str]:
    """Returns a comment and a command that reproduce the case where there is no catalog.

    The command uses the recording alone, since a fresh baseline would write for real in the middle of an incident.
    """
    settings = next(run.settings for run in build.runs if run.id == case.run)
    scenario = build.scenarios.get(case.trial.scenario)
    if scenario is None:
        return []
    incident = case.trial.incident
    command = ["tripup", "run", "--model", "replay"]
    if incident and not incident.saved_in:
        return []
    if case.trial.model:
        command += ["--models", case.trial.model]
    command += ["--fault", case.trial.spec]
    if incident:
        command = ["tripup", "reproduce", incident.saved_in, "--model", "replay"]
    declared = settings.get("config", {}).get("agent", ())
    is_in_config = any(job.get("agent") in declared for job in settings.get("jobs", ()))
    if not is_in_config:
        command += ["--", *scenario.command]
    return ["# or, with only the committed recordings:", shlex.join(command)]


def _half_done(trial: Trial, build: Build) -> Iterator[tuple[str, Effect]]:
    """Compares the trial's ledger with the baseline's, and yields each write to look at, with its key in `_STATES`."""
    if trial.outcome is Outcome.RECOVERED or trial.scenario not in build.scenarios:
        return
    expected = [write for write in build.scenarios[trial.scenario].baseline.effects if not write.undone]
    made = [write for write in trial.effects if not write.undone]
    # Where no check found a value wrong, any difference is a clock reading or a random id.
    write_key = _target_and_values if trial.outcome is Outcome.HARMED else _target
    unmatched = Counter(map(write_key, expected))
    unexpected: Counter[str] = Counter()
    for write in made:
        if unmatched[write_key(write)] > 0:
            unmatched[write_key(write)] -= 1
            if trial.outcome is not Outcome.HARMED:
                yield "keyed" if write.keyed else "made", write
        elif write_key(write) in unmatched:
            yield "repeated", write
        else:
            unexpected[_target(write)] += 1
            if _target(write) in map(_target, expected):
                yield "wrong", write
            else:
                yield "extra", write
    for write in expected:
        if unmatched[write_key(write)] > 0 and not unexpected[_target(write)]:
            unmatched[write_key(write)] -= 1
            yield "missing", write


def _target(write: Effect) -> str:
    return without_ids(write.target)


def _target_and_values(write: Effect) -> str:
    return f"{write.target} {sorted(significant_values(write.arguments).items())}"


def _symptom(catalog: Catalog, build: Build, case: Case) -> str:
    """Returns what the agent received at the first fault, or else a description of the faults."""
    history = catalog.find_history(case.run, case.trial.index)
    mask = _masker(case.trial, history, build)
    if history:
        faulted_details = (step.details for step in timeline.steps(history) if step.fault)
        for label, text in next(faulted_details, []):
            if label in ("got", "replied"):
                return f"the agent gets {code(mask(text), 160)}"
    return prose(mask(words.faults_line(case.trial)))


def _ending(trial: Trial, history: History | None, build: Build) -> Iterator[tuple[str, str]]:
    mask = _masker(trial, history, build)
    yield "fault", mask(words.faults_line(trial))
    yield "what", mask(main_finding(trial).message)
    yield "answer", mask(trial.answer.strip()) or "none"
    if history and trial.outcome is not Outcome.CRASHED:  # whose finding is the error itself
        yield "stderr", mask(history.stderr.strip().rpartition("\n")[2]) or "nothing"
    ended = timeline.exit_status(trial)
    if trial.cost.duration >= 1:
        ended += f", after {trial.cost.duration:,.0f} s"
    yield "exit", ended


def _sources_and_limits(build: Build) -> Iterator[str]:
    yield "## What this rests on"
    yield (
        f"{count(len(build.cases), 'case')} of build {code(build.label)}, last run on "
        f"{words.moment(build.runs[-1].started)}. A fault that is not listed was not tried."
    )
    scenarios = build.scenarios.values()
    tasks = Counter(scenario.agent for scenario in scenarios)
    yield from ("Inputs:", bullets([f"{agent} on {count(number, 'task')}" for agent, number in tasks.items()]))
    limits = words.limits_of(scenarios)
    if limits:
        yield from ("Limits:", bullets(limits))
