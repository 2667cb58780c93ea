"""Runs the user's contracts: functions over the task, the answer and the ledger that must hold in every trial."""

import copy
import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar, overload

from tripup.core.calls import History
from tripup.core.registry import add_entry
from tripup.core.text import clip, count
from tripup.core.verdicts import FAILING, Finding, Outcome
from tripup.core.words import effect_line
from tripup.errors import TripupError, did_you_mean, nearest_name
from tripup.grading.checks.base import CHECKS, Check, Evidence

F = TypeVar("F", bound=Callable[..., Any])
PREFIX = "contract:"
NO_FAULT_NEEDED = "the baseline breaks it too, with no fault: mend the agent, or correct the rule"
_ARGUMENTS: dict[str, Callable[[History], Any]] = {
    "task": lambda trial: trial.task,
    "answer": lambda trial: trial.answer,
    "ledger": lambda trial: copy.deepcopy(trial.standing_effects),
    "exit_code": lambda trial: trial.exit_code,
}


@dataclass(frozen=True)
class Contract:
    """A function under `@contract`, as a check."""

    function: Callable[..., Any]
    parameters: tuple[str, ...]
    outcome: Outcome  # of a trial that breaks it
    inputs: Any  # a Hypothesis strategy, or a function that returns one
    judge: str  # the model that the function asks, if any

    @property
    def name(self) -> str:
        """Its name as a check."""
        return PREFIX + self.function.__name__

    def __call__(self, evidence: Evidence) -> Iterator[Finding]:
        trial = evidence.trial
        breach = self._breach(trial)
        if breach is None:
            return
        step = len(trial.calls) or None
        if "ledger" in self.parameters and trial.standing_effects:
            step = trial.standing_effects[-1].step
        fix = ""
        if evidence.baseline and self._breach(evidence.baseline) is not None:
            fix = NO_FAULT_NEEDED
        promise = clip(promise_of(self.function), 300)
        yield Finding(self.name, step, "a contract was broken", self.outcome, promise, breach or self._got(trial), fix)

    def _breach(self, history: History) -> str | None:
        """Returns None if the contract holds, and otherwise its assertion's message, which may be empty."""
        try:
            result = self.function(**{name: _ARGUMENTS[name](history) for name in self.parameters})
        except AssertionError as error:
            return clip(str(error), 300)
        if isinstance(result, str) or inspect.isgenerator(result):  # either would always count as true
            raise TypeError(f"a contract returns True or False, or asserts; this one returned {result!r}")
        if result is None or result:
            return None
        return ""

    def _got(self, trial: History) -> str:
        """Describes what the contract was given: the ledger if it takes that, and otherwise the answer."""
        if "ledger" not in self.parameters:
            return clip(trial.answer, 300) or "no answer"
        writes = list(map(effect_line, trial.standing_effects))
        return clip(f"{count(len(writes), 'write')}: {'; '.join(writes)}".removesuffix(": "), 300)


def promise_of(function: Callable[..., Any]) -> str:
    """Returns what a rule promises: the first paragraph of its docstring, or else its name as words."""
    return (inspect.getdoc(function) or function.__name__.replace("_", " ")).split("\n\n")[0]


def contracts() -> list[Contract]:
    """Returns the registered contracts."""
    return [check for check in CHECKS.values() if isinstance(check, Contract)]


@overload
def contract(function: F, /) -> F: ...
@overload
def contract(*, inputs: Any = None, outcome: str = "", judge: str = "") -> Callable[[F], F]: ...
def contract(function: Any = None, /, *, inputs: Any = None, outcome: str = "", judge: str = "") -> Any:
    """Registers a function that returns False, or fails an assertion, when a trial has gone wrong.

    It takes any of `task`, `answer`, `ledger` and `exit_code`, by name. `inputs` is the Hypothesis strategy for
    `tripup explore --generate`. `judge` names the model that the function asks, if it asks one.
    """

    def register(function: F) -> F:
        parameters = tuple(inspect.signature(function).parameters)
        name = function.__name__
        for parameter in parameters:
            if parameter not in _ARGUMENTS:
                raise _unknown_parameter(name, parameter)
        if inspect.iscoroutinefunction(function) or inspect.isgeneratorfunction(function):
            raise TripupError(f"the contract {name} must be a plain function, with no `async` and no `yield`.")
        if outcome and outcome not in FAILING:
            raise TripupError(f'the contract {name}: "{outcome}" does not fail. {did_you_mean(outcome, FAILING)}')
        default_outcome = Outcome.HARMED if "ledger" in parameters else Outcome.SILENT
        entry: Check = Contract(function, parameters, Outcome(outcome or default_outcome), inputs, judge)
        add_entry("check", PREFIX + name, CHECKS, entry, function.__module__)
        return function

    if function:
        return register(function)
    return register


def _unknown_parameter(name: str, parameter: str) -> TripupError:
    message = f'the contract {name} takes "{parameter}", but a contract may take only: {", ".join(_ARGUMENTS)}.'
    nearest = nearest_name(parameter, _ARGUMENTS)
    if nearest:
        message += f' Did you mean "{nearest}"?'
    return TripupError(message)
