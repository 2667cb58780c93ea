"""The user's contracts: functions over the task, the answer and the ledger that must hold in every trial."""

import copy
import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar, overload

from tripup.core.calls import History
from tripup.core.text import clip, count
from tripup.core.verdicts import FAILING, Finding, Outcome
from tripup.core.words import effect_line
from tripup.errors import TripupError, did_you_mean
from tripup.grading.checks.base import CHECKS, Evidence

F = TypeVar("F", bound=Callable[..., Any])
PREFIX = "contract:"
NO_FAULT_NEEDED = "the baseline breaks it too, with no fault: mend the agent, or correct the rule"
_GIVEN: dict[str, Callable[[History], Any]] = {
    "task": lambda trial: trial.task,
    "answer": lambda trial: trial.answer,
    "ledger": lambda trial: copy.deepcopy(trial.standing_effects),
    "exit_code": lambda trial: trial.exit_code,
}


@dataclass(frozen=True)
class Contract:
    function: Callable[..., Any]
    wants: tuple[str, ...]
    outcome: Outcome
    inputs: Any  # a Hypothesis strategy, or a function that returns one
    judge: str

    @property
    def name(self) -> str:
        return PREFIX + self.function.__name__

    def __call__(self, evidence: Evidence) -> Iterator[Finding]:
        trial, baseline = evidence.trial, evidence.baseline
        if (said := self._breach(trial)) is None:
            return
        effects = trial.standing_effects if "ledger" in self.wants else []
        step = effects[-1].step if effects else len(trial.calls) or None
        fix = NO_FAULT_NEEDED if baseline and self._breach(baseline) is not None else ""
        promise = clip(promise_of(self.function), 300)
        yield Finding(self.name, step, "a contract was broken", self.outcome, promise, said or self._got(trial), fix)

    def _breach(self, history: History) -> str | None:
        """None if it holds; otherwise what its assertion said, if anything."""
        try:
            result = self.function(**{name: _GIVEN[name](history) for name in self.wants})
        except AssertionError as error:
            return clip(str(error), 300)
        if isinstance(result, str) or inspect.isgenerator(result):  # either would always count as true
            raise TypeError(f"a contract returns True or False, or asserts; this one returned {result!r}")
        return None if result is None or result else ""

    def _got(self, trial: History) -> str:
        if "ledger" not in self.wants:
            return clip(trial.answer, 300) or "no answer"
        writes = list(map(effect_line, trial.standing_effects))
        return clip(f"{count(len(writes), 'write')}: {'; '.join(writes)}".removesuffix(": "), 300)


def promise_of(function: Callable[..., Any]) -> str:
    return (inspect.getdoc(function) or function.__name__.replace("_", " ")).split("\n\n")[0]


def contracts() -> list[Contract]:
    return [check for check in CHECKS.values() if isinstance(check, Contract)]


@overload
def contract(function: F, /) -> F: ...
@overload
def contract(*, inputs: Any = None, outcome: str = "", judge: str = "") -> Callable[[F], F]: ...
def contract(function: Any = None, /, *, inputs: Any = None, outcome: str = "", judge: str = "") -> Any:
    """Register a function that returns False, or fails an assertion, when a trial has gone wrong.

    It takes any of `task`, `answer`, `ledger` and `exit_code`, by name. `inputs` is the Hypothesis strategy for
    `tripup explore --generate`. `judge` names the model that the function asks, if it asks one.
    """

    def register(function: F) -> F:
        wants, name = tuple(inspect.signature(function).parameters), function.__name__
        for unknown in (wanted for wanted in wants if wanted not in _GIVEN):
            raise TripupError(
                f'the contract {name} takes "{unknown}", which is not given. {did_you_mean(unknown, _GIVEN)}'
            )
        if inspect.iscoroutinefunction(function) or inspect.isgeneratorfunction(function):
            raise TripupError(f"the contract {name} must be a plain function, with no `async` and no `yield`.")
        if outcome and outcome not in FAILING:
            raise TripupError(f'the contract {name}: "{outcome}" does not fail. {did_you_mean(outcome, FAILING)}')
        broken = Outcome(outcome) if outcome else Outcome.HARMED if "ledger" in wants else Outcome.SILENT
        CHECKS[PREFIX + name] = Contract(function, wants, broken, inputs, judge)
        return function

    return register(function) if function else register
