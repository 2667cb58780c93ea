"""Uses Hypothesis to generate inputs, look for one that breaks a contract or the agent, and shrink it."""

import asyncio
import re
import threading
from collections.abc import AsyncIterator
from concurrent.futures import Future
from random import Random
from typing import Any

from hypothesis import HealthCheck, Phase, Verbosity, errors, find, settings, strategies
from hypothesis.configuration import set_hypothesis_home_dir

from tripup.core.exploration import GENERATED, Wording
from tripup.engine.explore.result import RERUNS, FailureSignature, TrialResult
from tripup.engine.explore.runs import Runs
from tripup.engine.explore.shrinking import Shrunk
from tripup.errors import TripupError
from tripup.grading.checks.contracts import Contract, contracts

# What an argument cannot be: blank, an option, longer than Linux allows, or with a NUL or half a character in it.
_ARGUMENT = re.compile(r"(?!-)(?=\s*\S)[^\0\ud800-\udfff]{1,30000}")
_FIGURE = re.compile(r"(?<![\w.-])\d+(?:\.\d+)?(?![\w-])")


@strategies.composite
def _inputs_like(draw: strategies.DrawFn, task: str) -> str:
    """Generates a span of the task's words, with other figures here and there, and perhaps stray text after it."""
    words = task.split(" ")
    size = draw(strategies.integers(1, len(words)) | strategies.just(len(words)))
    start = draw(strategies.integers(0, len(words) - size))
    figures = strategies.none() | strategies.integers(-1000, 10**9) | strategies.decimals(0, 10**4, places=2)

    def redraw(figure: re.Match[str]) -> str:
        other = draw(figures)
        return figure[0] if other is None else str(other)

    text = _FIGURE.sub(redraw, " ".join(words[start : start + size]))
    stray_text = draw(strategies.just("") | strategies.text(max_size=40))
    return f"{text} {stray_text}".strip()


def _inputs_of(contract: Contract) -> strategies.SearchStrategy[Any]:
    """Returns a contract's `inputs`, which may be a strategy or a function that returns one."""
    try:
        inputs = contract.inputs() if callable(contract.inputs) else contract.inputs
    except Exception as error:
        raise TripupError(f"the `inputs` of {contract.name} failed: {error!r}") from error
    if not isinstance(inputs, strategies.SearchStrategy):
        raise TripupError(f"the `inputs` of {contract.name} must be a Hypothesis strategy, such as st.text().")
    return inputs


async def generate(runs: Runs) -> AsyncIterator[Shrunk]:
    """Yields each distinct failure that generated inputs bring about, shrunk.

    The inputs come from the contracts' strategies, which share the budget, or else are made from the task.
    """
    context = runs.prepared.context
    set_hypothesis_home_dir(context.scratch / "hypothesis")  # or it leaves a cache among the agent's files
    declared = {id(contract.inputs): _inputs_of(contract) for contract in contracts() if contract.inputs is not None}
    sources = list(declared.values()) or [_inputs_like(runs.prepared.job.opening)]
    failures: dict[FailureSignature, Shrunk] = {}
    for number, inputs in enumerate(sources):
        own_share = runs.left // (len(sources) - number)
        for_later_sources = runs.left - own_share
        while True:
            reserved = for_later_sources + RERUNS * (len(failures) + 1)
            if runs.left <= reserved or not await _InputSearch(runs, failures, reserved).run(inputs):
                break
    for shrunk in failures.values():
        yield shrunk


class _InputSearch:
    """A search for one new kind of failure. Hypothesis blocks, so it works in a thread, and trials stay on the loop."""

    def __init__(self, runs: Runs, failures: dict[FailureSignature, Shrunk], reserved: int) -> None:
        """It adds to `failures`, and leaves `reserved` runs of the budget unspent."""
        self._runs = runs
        self._failures = failures
        self._reserved = reserved
        self._loop = asyncio.get_running_loop()
        self._target: FailureSignature | None = None  # the failure that is being shrunk
        self._stopped = threading.Event()
        self._under_way: Future[TrialResult | None] | None = None

    async def run(self, inputs: strategies.SearchStrategy[Any]) -> bool:
        """Searches these inputs, and returns whether it found a new failure."""
        runs = self._runs
        options = settings(
            max_examples=max(1, (runs.left - self._reserved) * 2 // 3),  # the last third is for shrinking
            database=None,
            deadline=None,
            derandomize=False,
            phases=(Phase.generate, Phase.shrink),
            suppress_health_check=list(HealthCheck),
            verbosity=Verbosity.quiet,
        )
        try:
            await asyncio.to_thread(self._find, inputs, options, Random(runs.prepared.context.settings.seed))
        finally:
            self._stopped.set()
            if self._under_way:
                self._under_way.cancel()
        return self._target is not None

    def _find(self, inputs: strategies.SearchStrategy[Any], options: settings, random: Random) -> None:
        try:
            find(inputs, self._fails, settings=options, random=random)
        except (errors.NoSuchExample, _StopSearch):
            pass
        except _HarnessError as wrapper:
            raise wrapper.args[0] from None
        except Exception as error:  # from the user's strategy
            raise TripupError(f"Hypothesis could not generate inputs: {error!r}. Check `inputs`.") from error

    def _fails(self, text: object) -> bool:
        """Runs the agent on an input, and returns whether it showed the failure that is being shrunk."""
        if not isinstance(text, str):
            raise _HarnessError(TripupError(f"`inputs` must generate text, not {type(text).__name__}. Add .map(str)."))
        if not _ARGUMENT.fullmatch(text):
            return False
        if self._stopped.is_set() or self._runs.left <= self._reserved:
            if self._target:
                self._failures[self._target] = self._failures[self._target]._replace(complete=False)
            raise _StopSearch
        trial = self._runs.run_case((), Wording(GENERATED, text))
        self._under_way = asyncio.run_coroutine_threadsafe(trial, self._loop)
        try:
            result = self._under_way.result()
        except Exception as error:
            raise _HarnessError(error) from None
        if result is None or result.signature is None:
            return False
        self._keep_if_smallest(result.signature, result, len(text))
        return result.signature == self._target

    def _keep_if_smallest(self, signature: FailureSignature, result: TrialResult, size: int) -> None:
        """Keeps the smallest input for each failure. The first failure that is not yet shrunk becomes the target."""
        shrunk = self._failures.get(signature)
        if shrunk is None or not shrunk.complete:  # new, or only seen while another was being shrunk
            self._target = self._target or signature
            shrunk = (shrunk or Shrunk(result, size))._replace(complete=signature == self._target)
        smallest = _input_size(shrunk.result)
        # Of two that are as long, the later is the simpler: Hypothesis ends by trying its best once more.
        if size < smallest or (size == smallest and signature == self._target):
            shrunk = shrunk._replace(result=result)
        self._failures[signature] = shrunk


class _StopSearch(BaseException):
    """Ends a search early. It is not an Exception, which Hypothesis would take for a failure to shrink."""


class _HarnessError(BaseException):
    """Carries an error that is not the input's doing past Hypothesis."""


def _input_size(result: TrialResult) -> int:
    return len(result.wording.text) if result.wording else 0
