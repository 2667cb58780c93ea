"""Hypothesis generates inputs, looks for one that breaks a contract or the agent, and shrinks it."""

import asyncio
import re
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future
from random import Random
from typing import Any

from hypothesis import HealthCheck, Phase, Verbosity, errors, find, settings
from hypothesis import strategies as st
from hypothesis.configuration import set_hypothesis_home_dir

from tripup.core.exploration import GENERATED, Wording
from tripup.engine.explore.result import FailureSignature, TrialResult
from tripup.engine.explore.runs import RERUNS, Runs
from tripup.engine.explore.shrinking import Shrunk
from tripup.errors import TripupError
from tripup.grading.checks.contracts import Contract, contracts

# What an argument cannot be: blank, an option, longer than Linux allows, or with a NUL or half a character in it.
_ARGUMENT = re.compile(r"(?!-)(?=\s*\S)[^\0\ud800-\udfff]{1,30000}")
_FIGURE = re.compile(r"(?<![\w.-])\d+(?:\.\d+)?(?![\w-])")


@st.composite
def like(draw: st.DrawFn, task: str) -> str:
    """A run of the task's words, with other figures here and there, and perhaps stray text after it."""
    words = task.split(" ")
    size = draw(st.integers(1, len(words)) | st.just(len(words)))
    start = draw(st.integers(0, len(words) - size))
    figures = st.none() | st.integers(-1000, 10**9) | st.decimals(0, 10**4, places=2)
    text = " ".join(words[start : start + size])
    text = _FIGURE.sub(lambda found: found[0] if (other := draw(figures)) is None else str(other), text)
    return f"{text} {draw(st.just('') | st.text(max_size=40))}".strip()


def _strategy(contract: Contract) -> st.SearchStrategy[Any]:
    try:
        inputs = contract.inputs() if callable(contract.inputs) else contract.inputs
    except Exception as error:
        raise TripupError(f"the `inputs` of {contract.name} failed: {error!r}") from error
    if not isinstance(inputs, st.SearchStrategy):
        raise TripupError(f"the `inputs` of {contract.name} must be a Hypothesis strategy, such as st.text().")
    return inputs


async def generate(runs: Runs) -> AsyncIterator[Shrunk]:
    context = runs.prepared.context
    set_hypothesis_home_dir(context.scratch / "hypothesis")  # or it leaves a cache among the agent's files
    own = {id(contract.inputs): _strategy(contract) for contract in contracts() if contract.inputs is not None}
    strategies = list(own.values()) or [like(runs.prepared.job.opening)]
    found: dict[FailureSignature, Shrunk] = {}
    for number, strategy in enumerate(strategies):
        others = runs.left - runs.left // (len(strategies) - number)  # what their shares come to
        while runs.left > (floor := others + RERUNS * (len(found) + 1)):
            if not await _Hunt(runs, found, floor).through(strategy):
                break
    for shrunk in found.values():
        yield shrunk


class _Hunt:
    """For one failure of a new kind. Hypothesis blocks, so it works in a thread, and the trials stay on the loop."""

    def __init__(self, runs: Runs, found: dict[FailureSignature, Shrunk], floor: int) -> None:
        self._runs, self._found, self._floor = runs, found, floor
        self._loop = asyncio.get_running_loop()
        self._quarry: FailureSignature | None = None
        self._stopped = threading.Event()
        self._under_way: Future[TrialResult | None] | None = None

    async def through(self, strategy: st.SearchStrategy[Any]) -> bool:
        """Whether it found one."""
        runs = self._runs
        options = settings(
            max_examples=max(1, (runs.left - self._floor) * 2 // 3),
            database=None,
            deadline=None,
            derandomize=False,
            phases=(Phase.generate, Phase.shrink),
            suppress_health_check=list(HealthCheck),
            verbosity=Verbosity.quiet,
        )
        random = Random(runs.prepared.context.settings.seed)
        try:
            await asyncio.to_thread(self._guarded, lambda: find(strategy, self._fails, settings=options, random=random))
        finally:
            self._stopped.set()
            if self._under_way:
                self._under_way.cancel()
        return self._quarry is not None

    def _guarded(self, work: Callable[[], object]) -> None:
        try:
            work()
        except (errors.NoSuchExample, _Enough):
            pass
        except _Failed as failed:
            raise failed.args[0] from None
        except Exception as error:  # from the user's strategy
            raise TripupError(f"Hypothesis could not generate inputs: {error!r}. Check `inputs`.") from error

    def _fails(self, text: object) -> bool:
        if not isinstance(text, str):
            raise _Failed(TripupError(f"`inputs` must generate text, not {type(text).__name__}. Add .map(str)."))
        if not _ARGUMENT.fullmatch(text):
            return False
        if self._stopped.is_set() or self._runs.left <= self._floor:
            if self._quarry:
                self._found[self._quarry] = self._found[self._quarry]._replace(complete=False)
            raise _Enough
        self._under_way = asyncio.run_coroutine_threadsafe(self._runs.one((), Wording(GENERATED, text)), self._loop)
        try:
            tried = self._under_way.result()
        except Exception as error:
            raise _Failed(error) from None
        if tried is None or tried.way is None:
            return False
        if (known := self._found.get(tried.way)) is None or not known.complete:  # seen on the way, and not shrunk
            self._quarry = self._quarry or tried.way
            self._found[tried.way] = (known or Shrunk(tried, len(text)))._replace(complete=tried.way == self._quarry)
        # Of two that are as long, the later is the simpler: Hypothesis ends by trying its best once more.
        if len(text) < _size(self._found[tried.way].tried) + (tried.way == self._quarry):
            self._found[tried.way] = self._found[tried.way]._replace(tried=tried)
        return tried.way == self._quarry


class _Enough(BaseException):
    """Not an Exception, which Hypothesis would take for a failure to shrink."""


class _Failed(BaseException):
    """Carries an error that is not the input's doing past Hypothesis."""


def _size(tried: TrialResult) -> int:
    return len(tried.wording.text) if tried.wording else 0
