"""The one account of what each case did in each build: what regressed, what was fixed, and since when."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, Self

from msgspec.structs import replace

from tripup.core import words
from tripup.core.targets import without_ids
from tripup.core.verdicts import Outcome, Trial, passes
from tripup.core.writes import BaselineWrites
from tripup.grading.snapshots.comparison import compare_snapshots
from tripup.report import builds
from tripup.report.accepted import Accepted, entry_for
from tripup.report.builds import Build, Case, CaseKey
from tripup.report.comparison import HEADINGS, Diff, Kind, OutcomeChange, WriteDifferences
from tripup.report.problems import badness
from tripup.store.catalog.causes import causes, is_same_code, pair_scenarios
from tripup.store.catalog.fingerprint import Fingerprint
from tripup.store.catalog.store import Catalog, Run

_BY_CHANCE = 0.05  # a flaky case is fixed once its passes would be less likely than this without a fix


class Lifetime(NamedTuple):
    """The builds in which a case's latest failure was first seen, last seen and fixed. All are None if it has none."""

    first_seen: str | None = None
    last_seen: str | None = None
    fixed_in: str | None = None


class BuildHistory:
    """The results of every case, build by build.

    It goes by outcomes, so no `--fail-on` and no accepted failure changes what it says.
    """

    def __init__(self, oldest_first: Iterable[Build] = ()) -> None:
        self.builds: dict[str, Build] = {}
        self._results: dict[CaseKey, list[Case]] = defaultdict(list)
        for build in oldest_first:
            self.builds[build.label] = build
            for key, case in build.tests.items():
                case.trial = _without_details(case.trial)
                self._results[key].append(case)

    @classmethod
    def of(cls, catalog: Catalog) -> Self:
        """Returns the history of a catalog."""
        return cls(builds.each(catalog))

    @property
    def tested(self) -> list[Build]:
        """The builds that ran more than real jobs, oldest first."""
        return [build for build in self.builds.values() if build.tests]

    def standing(self, build: Build) -> Build:
        """Returns all that is known of a build: its own tests, and for the others, what the same code did earlier."""
        cases = {}
        for key, case in _latest_cases(self._before(build.label)).items():
            fingerprint = build.fingerprints.get(case.trial.scenario)
            if fingerprint and is_same_code(case.fingerprint, fingerprint):
                cases[key] = case
        _update(cases, build.tests)
        return replace(build, cases=cases)

    def changes(self, build: Build) -> Diff | None:
        """Compares each case of a build with its latest result in any earlier build. The first build has none."""
        earlier = self._before(build.label)
        if not earlier:
            return None
        known = _as_one_build(earlier)
        ran = _tested_fingerprints(build)
        diff = self._compare(known, build, {name: name for name in ran})
        tried = build.tests
        diff.dropped = [case for key, case in self.standing(earlier[-1]).cases.items() if key not in tried]
        # A scenario that this build did not run was not removed.
        found = causes({name: known.fingerprints[name] for name in ran if name in known.fingerprints}, ran)
        for change in diff.regressed + diff.changes["fixed"]:
            if change.before:  # its result may be several builds old, and so may what changed it
                name = change.after.trial.scenario
                found += causes({name: change.before.fingerprint}, {name: change.after.fingerprint})
        diff.causes = list(dict.fromkeys(found))
        return diff

    def changes_in_run(self, catalog: Catalog, run: Run) -> Diff | None:
        """Compares the cases of one run with the builds before its own. A real job is compared with nothing."""
        if not self._before(run.build):
            return None
        build = builds.of_runs(catalog, run.build, [run])
        return self.changes(build) if build.tests else None

    def between(self, before: Build, after: Build) -> Diff:
        """Compares two builds that the user chose, even if the agent was renamed or its task reworded in between."""
        old = _tested_fingerprints(before)
        new = _tested_fingerprints(after)
        pairs = {now: was for now, was in pair_scenarios(old, new).items() if not self._are_distinct(was, now)}
        diff = self._compare(self.standing(before), after, pairs)
        diff.causes = causes(old, new)
        return diff

    def lifetime(self, key: CaseKey) -> Lifetime:
        """Returns when a case's latest failure came and went."""
        judged = [case for case in self._results.get(key, ()) if case.trial.passed is not None]
        failed_at = [place for place, case in enumerate(judged) if case.trial.passed is False]
        if not failed_at:
            return Lifetime()
        failure, *later = judged[failed_at[-1] :]
        lifetime = Lifetime(self._first_seen(key, failure), failure.build)
        samples = 0
        for case in later:
            samples += case.samples.total()
            if self._kind_of_change(key, failure, case, samples) == "fixed":
                return lifetime._replace(fixed_in=case.build)
        return lifetime

    def _before(self, label: str) -> list[Build]:
        """Returns the tested builds that came before this one. Nothing comes before one that is not in the history."""
        labels = list(self.builds)
        if label not in labels:
            return []
        earlier = (self.builds[name] for name in labels[: labels.index(label)])
        return [build for build in earlier if build.tests]

    def _are_distinct(self, one: str, other: str) -> bool:
        """Returns whether some build ran both scenarios, so that neither is a later form of the other."""
        return one != other and any({one, other} <= build.scenarios.keys() for build in self.builds.values())

    def _compare(self, before: Build, after: Build, old_scenario_ids: Mapping[str, str]) -> Diff:
        """Returns how the cases and the writes differ, with the worst changes of each kind first."""
        diff = Diff(before=before.label, after=after.label, changes={kind: [] for kind in HEADINGS})
        tests = after.tests
        unmatched = dict(before.cases)
        # A renamed agent or a reworded task gives every case a new id. Its faults still say which case it was.
        by_spec = {_spec_key(case.trial.scenario, case.trial): key for key, case in unmatched.items()}
        for key, case in tests.items():
            old_scenario = old_scenario_ids.get(case.trial.scenario, case.trial.scenario)
            old_key = key
            if old_scenario != case.trial.scenario:
                old_key = by_spec.get(_spec_key(old_scenario, case.trial), key)
            old = unmatched.pop(old_key, None)
            kind = self._kind_of_change(key, old, case, case.samples.total())
            if kind == "first_judged":
                if not old and _hits_a_new_call(case.trial, before, old_scenario, after):
                    kind = "new_failures"
                elif not is_same_code(before.fingerprints.get(old_scenario, Fingerprint()), case.fingerprint):
                    diff.is_in_doubt = True
            if kind:
                is_flaky = case.flaky or bool(old and self._varying_outcomes(key, old, case))
                diff.changes[kind].append(OutcomeChange(old, case, is_flaky, self._first_seen(key, case)))
            elif old:
                diff.unchanged += 1
            else:
                diff.added += 1
            if kind in (None, "changed") and case.trial.passed is False:
                diff.still_failing += 1
        diff.dropped = list(unmatched.values())
        diff.writes = list(_write_differences(before, after, old_scenario_ids))
        for changes in diff.changes.values():
            changes.sort(key=lambda change: (badness(change.after.trial), change.after.trial.index))
        return diff

    def _kind_of_change(self, key: CaseKey, old: Case | None, new: Case, samples: int) -> Kind | None:
        """Says what became of a case. `samples` is how many times it has run since `old`."""
        now = new.trial
        if old is None:
            return "first_judged" if now.passed is False else None
        if old.trial.passed is None and now.passed is False:
            return "first_judged"
        if old.trial.passed is not None and now.passed is not None:
            # Both are held to what is expected now, so that another `expect` alone changes nothing.
            has_passed = passes(old.trial.outcome, now.expected)
            if not now.passed and now.outcome not in self._varying_outcomes(key, old, new):
                if has_passed:
                    return "new_failures"
                if _is_worse(now, old.trial):
                    return "worse"
            if now.passed and not has_passed and self._is_past_chance(key, old, new, samples):
                return "fixed"
        if old.trial.outcome is not now.outcome:
            return "changed"
        return None

    def _varying_outcomes(self, key: CaseKey, old: Case, new: Case) -> Counter[Outcome]:
        """Counts the outcomes that the case had wherever the code of `old` was seen to end in different ways."""
        others = [case for case in self._results.get(key, ()) if case.flaky and case is not old]
        if is_same_code(old.fingerprint, new.fingerprint):
            # A soak's length is not part of its id, and a longer one can find more.
            if others or old.flaky or new.flaky or new.trial.kind == "soak":
                return Counter({old.trial.outcome: 1, new.trial.outcome: 1})
            return Counter()
        outcomes: Counter[Outcome] = Counter()
        for case in (old, *others):
            if case.flaky and (case is old or is_same_code(case.fingerprint, old.fingerprint)):
                for ending, times in case.endings.items():
                    outcomes[ending.outcome] += times
        return outcomes

    def _is_past_chance(self, key: CaseKey, failure: Case, passed: Case, samples: int) -> bool:
        """Returns whether a case that failed has now passed more often than its flakiness would explain."""
        varied = self._varying_outcomes(key, failure, passed)
        if varied and is_same_code(failure.fingerprint, passed.fingerprint):
            return False
        expected = passed.trial.expected
        for case in (passed, *self._results.get(key, ())):
            is_this_code = case is passed or is_same_code(case.fingerprint, passed.fingerprint)
            if case.flaky and is_this_code and not all(passes(one.outcome, expected) for one in case.endings):
                return False
        lucky = sum(times for outcome, times in varied.items() if passes(outcome, expected))
        if not lucky:  # the failing code was never seen to pass
            return True
        chance_of_a_pass = lucky / varied.total()
        return chance_of_a_pass**samples < _BY_CHANCE

    def _first_seen(self, key: CaseKey, failure: Case) -> str | None:
        """Returns the first build in which the case failed at least as badly as this, or None if it did not fail."""
        if failure.trial.passed is not False:
            return None
        for case in self._results.get(key, ()):
            if case.build == failure.build:
                break
            for outcome, checks in case.endings:
                seen = Accepted(key[0], outcome.value, list(checks))
                if not passes(outcome, failure.trial.expected) and seen.covers(failure.trial):
                    return case.build
        return failure.build


def _without_details(trial: Trial) -> Trial:
    """Returns a trial without its bulky fields, since every build's are in memory at once."""
    return replace(
        trial, effects=[], end_state=None, changes=[], difference="", answer="", diagnosis=None, deviation=None
    )


def _update(cases: dict[CaseKey, Case], later: dict[CaseKey, Case]) -> None:
    """Puts later results in place of earlier ones, except that a verdict outlasts an inconclusive trial."""
    for key, case in later.items():
        if case.trial.passed is not None or key not in cases or cases[key].trial.passed is None:
            cases[key] = case


def _latest_cases(oldest_first: list[Build]) -> dict[CaseKey, Case]:
    cases: dict[CaseKey, Case] = {}
    for build in oldest_first:
        _update(cases, build.tests)
    return cases


def _as_one_build(oldest_first: list[Build]) -> Build:
    """Returns the latest that any of the builds knows of each case and scenario, under the last one's label."""
    joined = Build(oldest_first[-1].label, cases=_latest_cases(oldest_first))
    for build in oldest_first:
        joined.scenarios |= build.scenarios
        joined.fingerprints |= build.fingerprints
        joined.writes |= build.writes
    return joined


def _tested_fingerprints(build: Build) -> dict[str, Fingerprint]:
    jobs = {case.trial.scenario for case in build.cases.values() if case.trial.kind == "rescue"}
    return {name: fingerprint for name, fingerprint in build.fingerprints.items() if name not in jobs}


def _spec_key(scenario: str, trial: Trial) -> tuple[str, ...]:
    return scenario, trial.kind, trial.spec, trial.model, trial.wording.text if trial.wording else ""


def _is_worse(new: Trial, old: Trial) -> bool:
    """Returns whether a failure has a worse outcome than another, or the same one with a new kind of finding."""
    return not entry_for(old).covers(new)


def _hits_a_new_call(trial: Trial, before: Build, old_scenario: str, after: Build) -> bool:
    """Returns whether a fault of the trial hits a call that the baseline makes now, and did not make before."""
    old = before.fingerprints.get(old_scenario)
    new = after.fingerprints.get(trial.scenario)
    if not (old and new and not is_same_code(old, new) and old_scenario in before.scenarios):
        return False
    new_tools = new.reply_shapes.keys() - old.reply_shapes.keys()
    had = before.scenarios[old_scenario].baseline.model_calls
    has = after.scenarios[trial.scenario].baseline.model_calls
    return any(
        without_ids(fault.on) in new_tools or (fault.on == "model" and had < fault.at <= has) for fault in trial.faults
    )


def _write_differences(before: Build, after: Build, old_scenario_ids: Mapping[str, str]) -> Iterator[WriteDifferences]:
    """Yields, for each baseline, the writes that changed between two builds."""
    for (scenario, model), writes in after.writes.items():
        old = before.writes.get((old_scenario_ids.get(scenario, scenario), model), BaselineWrites(file=""))
        changes = [change for change in writes.changes if change not in old.changes]
        if not writes.changes and old.snapshot and writes.snapshot:
            changes = compare_snapshots(old.snapshot, writes.snapshot).changes
        if changes:
            name = words.scenario_name(after.scenarios[scenario])
            yield WriteDifferences(scenario, name, model, not writes.changes, changes)
