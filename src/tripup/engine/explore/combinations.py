"""Searches combinations of faults, and shrinks each new failure as it is found."""

from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Hashable

from tripup.engine.explore.novelty import mishaps
from tripup.engine.explore.paths import sites
from tripup.engine.explore.result import FailureSignature, TrialResult, Trier
from tripup.engine.explore.search import Search
from tripup.engine.explore.shrinking import Shrunk, shrink

MOST_FAILURES = 25  # that are shrunk and confirmed; past that, the budget is better spent on looking


def reserve(budget: int) -> int:
    """Kept back, so that a failure found at the very end can still be shrunk."""
    return min(10, budget // 5)


class Failures:
    """Tells a new failure from one more case of a known one, which is not worth the runs to shrink."""

    def __init__(self, trier: Trier) -> None:
        self._trier = trier
        self._explained: dict[FailureSignature, list[Counter[Hashable]]] = defaultdict(list)
        self._reported: set[Hashable] = set()

    async def new(self, tried: TrialResult) -> Shrunk | None:
        if tried.way is None or len(self._reported) >= MOST_FAILURES:
            return None
        known, (calls, predicaments) = self._explained[tried.way], self._causes(tried)
        if any(causes <= calls + predicaments for causes in known):
            return None
        shrunk = await shrink(self._trier, tried)
        if known and not shrunk.complete:
            return None
        # One fault explains less: another on the same call may yet be part of a combination.
        calls, predicaments = self._causes(shrunk.tried)
        known.append(calls if len(shrunk.tried.case) > 1 else predicaments)
        targets = tuple(str(spec.on).partition("model:")[0] or "model" for spec in shrunk.tried.case)
        identity = tried.way, targets, tried.wording.kind if tried.wording and not targets else ""
        if identity in self._reported:
            return None
        self._reported.add(identity)
        return shrunk

    def _causes(self, tried: TrialResult) -> tuple[Counter[Hashable], Counter[Hashable]]:
        """The kinds of call that were hit, and the predicaments that the agent was put in."""
        if not tried.case:
            return Counter(), Counter([tried.wording.kind if tried.wording else ""])
        met = mishaps(tried.case, tried.history, sites(tried.history, self._trier.baseline))
        return Counter(mishap.site.kind for mishap in met), Counter(mishap.predicament for mishap in met)


async def combinations(trier: Trier, search: Search) -> AsyncIterator[Shrunk]:
    failures, kept_back, done = Failures(trier), reserve(trier.left), 0
    # A batch's size does not depend on the machine, so one seed gives one search anywhere.
    while courses := search.take(min(trier.left - kept_back, 32, max(4, done // 16))):
        done += len(courses)
        for tried in await trier.several(courses):
            search.learn(tried.case, tried.history, failed=tried.way is not None)
            if shrunk := await failures.new(tried):
                search.learn(shrunk.tried.case, shrunk.tried.history, failed=True)
                yield shrunk
