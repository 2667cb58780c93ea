"""Searches combinations of faults, and shrinks each new failure as it is found."""

from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Hashable
from typing import NamedTuple

from tripup.engine.explore.novelty import injected_faults
from tripup.engine.explore.paths import call_sites
from tripup.engine.explore.result import FailureSignature, TrialResult, TrialRunner
from tripup.engine.explore.search import Search
from tripup.engine.explore.shrinking import Shrinker, Shrunk

MOST_FAILURES = 25  # that are shrunk and confirmed; past that, the budget is better spent on looking
_MOST_RESERVED = 10  # runs
# A batch grows with the trials done so far, and does not depend on the machine, so one seed gives one search anywhere.
_SMALLEST_BATCH = 4
_LARGEST_BATCH = 32
_TRIALS_PER_BATCH_PLACE = 16


def reserve(budget: int) -> int:
    """Returns how many runs to keep back, so that a failure found at the very end can still be shrunk."""
    return min(_MOST_RESERVED, budget // 5)


class _Causes(NamedTuple):
    """What the faults of a trial did to the agent."""

    call_kinds: Counter[Hashable]  # of the calls that they hit
    conditions: Counter[Hashable]  # that they left it in, each with its place


class Failures:
    """Tells a new failure from one more case of a known one, which is not worth the runs to shrink."""

    def __init__(self, runner: TrialRunner) -> None:
        self._runner = runner
        self._known_causes: dict[FailureSignature, list[Counter[Hashable]]] = defaultdict(list)
        self._reported: set[Hashable] = set()

    async def shrink_if_new(self, result: TrialResult) -> Shrunk | None:
        """Returns the trial's failure, shrunk. Returns None if it passed, or if the failure is a known one."""
        if result.signature is None or len(self._reported) >= MOST_FAILURES:
            return None
        known_causes = self._known_causes[result.signature]
        causes = self._causes(result)
        if any(known <= causes.call_kinds + causes.conditions for known in known_causes):
            return None
        shrinker = Shrinker(self._runner, result)
        is_reduced = await shrinker.quick_pass()
        if known_causes and not is_reduced:
            return None
        known_causes.append(self._explanation(shrinker.best))
        if _identity(shrinker.best) in self._reported:
            return None
        shrunk = await shrinker.thorough_pass() if is_reduced else shrinker.incomplete()
        known_causes.append(self._explanation(shrunk.result))
        identity = _identity(shrunk.result)
        if identity in self._reported:
            return None
        self._reported.add(identity)
        return shrunk

    def _explanation(self, shrunk: TrialResult) -> Counter[Hashable]:
        """Returns the causes by which a later failure is taken for one more case of this one."""
        causes = self._causes(shrunk)
        # One fault explains less: another on the same call may yet be part of a combination.
        return causes.call_kinds if len(shrunk.case) > 1 else causes.conditions

    def _causes(self, result: TrialResult) -> _Causes:
        if not result.case:
            return _Causes(Counter(), Counter([_wording_kind(result)]))
        faults = injected_faults(result.case, result.history, call_sites(result.history, self._runner.baseline))
        return _Causes(
            Counter(fault.site.kind for fault in faults), Counter(fault.condition_at_place for fault in faults)
        )


def _identity(failure: TrialResult) -> Hashable:
    """Returns what two shrunk failures share if only one of them is to be reported."""
    if not failure.case:
        return failure.signature, _wording_kind(failure)
    # All models count as one target.
    targets = tuple(str(spec.on).partition("model:")[0] or "model" for spec in failure.case)
    return failure.signature, targets


def _wording_kind(result: TrialResult) -> str:
    return result.wording.kind if result.wording else ""


async def combinations(runner: TrialRunner, search: Search) -> AsyncIterator[Shrunk]:
    """Runs the search in batches until it or the budget ends, and yields each new failure, shrunk."""
    failures = Failures(runner)
    reserved = reserve(runner.left)
    done = 0
    while True:
        batch_size = min(_LARGEST_BATCH, max(_SMALLEST_BATCH, done // _TRIALS_PER_BATCH_PLACE))
        schedules = search.take(min(runner.left - reserved, batch_size))
        if not schedules:
            return
        done += len(schedules)
        for result in await runner.run_schedules(schedules):
            search.learn(result.case, result.history, failed=result.signature is not None)
            shrunk = await failures.shrink_if_new(result)
            if shrunk:
                search.learn(shrunk.result.case, shrunk.result.history, failed=True)
                yield shrunk
