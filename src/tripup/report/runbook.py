"""A page per dependency, from the evidence: what the agent does when it fails, and what to check afterwards."""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator

from tripup.core import words
from tripup.core.calls import Effect, History
from tripup.core.findings import main_finding
from tripup.core.targets import general, plain
from tripup.core.text import clip, count
from tripup.core.values import significant
from tripup.core.verdicts import Outcome, Trial
from tripup.report import timeline
from tripup.report.builds import Build, Case
from tripup.report.markup import block, bullets, code, prose, table
from tripup.report.problems import badness
from tripup.store.catalog.store import Catalog

MARK = "<!-- Written by `tripup runbook`, which will replace this file. -->"
_STATES = {
    "missing": ("was not made", "Look whether {} went through, and if not, make it once."),
    "repeated": ("was made more than once", "Count the {} that went through, and undo all but one."),
    "wrong": ("was made with other values", "Compare the values of {} with what was asked for, and correct them."),
    "extra": ("was made, which a healthy run does not do", "Look for a stray {}, and decide whether it should stand."),
    "made": ("was made, though the job did not end well", "Do not just run the job again: {} may be made twice."),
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


def pages(catalog: Catalog, build: Build) -> Iterator[tuple[str, str]]:
    dependencies: dict[str, list[Case]] = defaultdict(list)
    for case in sorted(build.cases.values(), key=lambda case: (badness(case.trial), case.trial.index)):
        for target in dict.fromkeys(general(fault.on) for fault in case.trial.faults):
            dependencies[target].append(case)
    names = {"readme"}
    rows = []
    for target, cases in dependencies.items():
        stem = name = re.sub(r"[^a-z0-9]+", "-", target.lower()).strip("-")[:80] or "dependency"
        while name in names:
            name = f"{stem}-{len(names)}" if name == stem else f"{name}x"
        names.add(name)
        yield f"{name}.md", "\n\n".join(_page(catalog, build, target, cases)) + "\n"
        failed = sum(case.trial.passed is False for case in cases)
        rows.append([f"[{code(plain(target))}]({name}.md)", cases[0].trial.outcome, f"{failed} of {len(cases)}"])
    index = table(["Dependency", "At worst", "Cases that fail"], rows)
    yield "README.md", "\n\n".join([MARK, "# When a dependency fails", index, *_basis(build)]) + "\n"


def _page(catalog: Catalog, build: Build, target: str, cases: list[Case]) -> Iterator[str]:
    yield from (MARK, f"# When {'the model' if target == 'model' else code(plain(target))} fails")
    alike: dict[object, list[Case]] = defaultdict(list)
    for case in cases:
        trial = case.trial
        states = tuple(dict.fromkeys((state, general(write.target)) for state, write in _half_done(trial, build)))
        alike[build.agent_of(trial), trial.outcome, main_finding(trial).check, states].append(case)
    yield "The worst comes first."
    for group in alike.values():
        yield from _section(catalog, build, group)
    yield from _basis(build)


def _section(catalog: Catalog, build: Build, cases: list[Case]) -> Iterator[str]:
    trial, finding = cases[0].trial, main_finding(cases[0].trial)
    history = catalog.find_history(cases[0].run, trial.index)
    kinds: dict[str, Case] = {}
    for case in cases:
        kinds.setdefault(words.fault_label(case.trial), case)
    yield f"## {trial.outcome.capitalize()}: {prose(words.listed(kinds, 3))}"
    yield "### Symptom"
    yield "\n".join(f"- {prose(kind)}: {_symptom(catalog, one)}" for kind, one in kinds.items())
    yield "### What this agent does"
    samples = sum(case.samples[trial.outcome] for case in cases)
    seen = "Seen once" if samples == 1 else f"Seen in {samples:,} trials"
    flaky = ", and not every time" if any(case.flaky for case in cases) else ""
    yield f"{code(build.agent_of(trial) or 'The agent')} {words.MEANINGS[trial.outcome]}. {seen}{flaky}."
    yield block(f"{label:<10}{clip(text, 300)}" for label, text in _ending(trial, history) if text)
    half_done = list(_half_done(trial, build))
    yield "### What may be half done"
    lines = [f"- {code(words.effect_line(write))} {_STATES[state][0]}." for state, write in half_done[:12]]
    yield "\n".join(lines) or "Nothing that tripup could see: the writes were those of a healthy run."
    yield "### What to check"
    checks = [_STATES[state][1].format(code(plain(general(write.target)))) for state, write in half_done[:12]]
    checks += [_ADVICE[trial.outcome]] if trial.outcome in _ADVICE else []
    checks += [f"To keep it from happening again: {prose(finding.fix)}"] if finding.fix else []
    yield "\n".join(f"- {check}" for check in dict.fromkeys(checks)) or "Nothing, beyond the dependency itself."
    yield "### How to reproduce it"
    elsewhere = _without_a_catalog(build, cases[0]) if trial.kind == "case" else ()
    yield block([words.next_step(trial)[1], *elsewhere])


def _without_a_catalog(build: Build, case: Case) -> Iterator[str]:
    """From the recording alone, since a fresh baseline would write for real in the middle of an incident."""
    settings = next(run.settings for run in build.runs if run.id == case.run)
    if scenario := build.scenarios.get(case.trial.scenario):
        declared = settings.get("config", {}).get("agent", ())
        from_config = any(job.get("agent") in declared for job in settings.get("jobs", ()))
        command = [] if from_config else ["--", *scenario.command]
        yield "# or, with only the committed recordings:"
        model = ["--models", case.trial.model] if case.trial.model else []
        yield shlex.join(["tripup", "run", "--model", "replay", *model, "--fault", case.trial.spec, *command])


def _half_done(trial: Trial, build: Build) -> Iterator[tuple[str, Effect]]:
    """The trial's ledger against the baseline's."""
    if trial.outcome is Outcome.RECOVERED or trial.scenario not in build.scenarios:
        return
    expected = [write for write in build.scenarios[trial.scenario].baseline.effects if not write.undone]
    made = [write for write in trial.effects if not write.undone]
    # Where no check found a value wrong, any difference is a clock reading or a random id.
    likeness = _values if trial.outcome is Outcome.HARMED else _target
    owed = Counter(map(likeness, expected))
    astray: Counter[str] = Counter()
    for write in made:
        if owed[likeness(write)] > 0:
            owed[likeness(write)] -= 1
            if trial.outcome is not Outcome.HARMED:
                yield "made", write
        elif likeness(write) in owed:
            yield "repeated", write
        else:
            astray[_target(write)] += 1
            yield "wrong" if _target(write) in map(_target, expected) else "extra", write
    for write in expected:
        if owed[likeness(write)] > 0 and not astray[_target(write)]:
            owed[likeness(write)] -= 1
            yield "missing", write


def _target(write: Effect) -> str:
    return general(write.target)


def _values(write: Effect) -> str:
    return f"{write.target} {sorted(significant(write.arguments).items())}"


def _symptom(catalog: Catalog, case: Case) -> str:
    """What the agent was shown where the fault struck."""
    history = catalog.find_history(case.run, case.trial.index)
    struck = next((step for step in timeline.steps(history) if step.fault), None) if history else None
    shown = [text for label, text in struck.details if label in ("got", "replied")] if struck else []
    return f"the agent gets {code(shown[0], 160)}" if shown else prose(words.faults_line(case.trial))


def _ending(trial: Trial, history: History | None) -> Iterator[tuple[str, str]]:
    yield "fault", words.faults_line(trial)
    yield "what", main_finding(trial).message
    yield "answer", trial.answer.strip() or "none"
    if history and trial.outcome is not Outcome.CRASHED:  # whose finding is the error itself
        yield "stderr", history.stderr.strip().rpartition("\n")[2] or "nothing"
    ended = "stopped at the deadline" if trial.exit_code is None else str(trial.exit_code)
    yield "exit", f"{ended}, after {trial.cost.duration:,.0f} s" if trial.cost.duration >= 1 else ended


def _basis(build: Build) -> Iterator[str]:
    yield "## What this rests on"
    yield (
        f"{count(len(build.cases), 'case')} of build {code(build.label)}, last run on "
        f"{words.moment(build.runs[-1].started)}. A fault that is not listed was not tried."
    )
    scenarios = build.scenarios.values()
    yield from ("Inputs:", bullets([words.scenario_name(one) for one in scenarios]))
    if limits := words.limits_of(scenarios):
        yield from ("Limits:", bullets(limits))
