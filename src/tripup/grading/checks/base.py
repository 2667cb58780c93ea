"""Defines what a check is: a pure function from the evidence of one trial to findings."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, TypeVar

from msgspec.structs import replace

from tripup.core.calls import History
from tripup.core.reading import Reading
from tripup.core.registry import register
from tripup.core.verdicts import Finding, Outcome

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class Rules:
    """The settings that checks go by: those that the user declared, and those learnt by replaying the baseline."""

    escalation_tools: tuple[str, ...] = ()  # targets; calling one is an escalation
    escalation_exit_codes: tuple[int, ...] = ()
    volatile_fields: dict[str, list[str]] = field(default_factory=dict)  # by target: arguments that differ each run
    sections: dict[str, Any] = field(default_factory=dict)  # config tables for the checks that have one
    only_declared: bool = False  # run the checks of the user's own rules, and no others


@dataclass
class Evidence:
    """All that a check is given: the history of one trial, that of its baseline, and the rules."""

    trial: History
    baseline: History | None = None  # None for a trace from elsewhere
    rules: Rules = field(default_factory=Rules)
    _derived: dict[object, Any] = field(default_factory=dict, repr=False)

    def derive(self, analysis: "Callable[[Evidence], T]") -> T:
        """Returns `analysis(self)`, which is computed once however many checks build on it."""
        if analysis not in self._derived:
            self._derived[analysis] = analysis(self)
        result: T = self._derived[analysis]
        return result

    def with_reading(self, reading: Reading) -> "Evidence":
        """Returns this evidence with a model's reading of the trial's answer."""
        read = Evidence(replace(self.trial, reading=reading), self.baseline, self.rules)
        read._derived[without_reading] = self
        return read


def without_reading(evidence: Evidence) -> Evidence:
    """Returns the evidence as the rules alone see it."""
    if evidence.trial.reading is None:
        return evidence
    return Evidence(replace(evidence.trial, reading=None), evidence.baseline, evidence.rules)


Check = Callable[[Evidence], Iterable[Finding]]
CHECKS: dict[str, Check] = {}


def check(name: str, *, outcome: Outcome | str | None = Outcome.HARMED) -> Callable[[F], F]:
    """Registers the decorated function as a check.

    The function takes an `Evidence`, and returns or yields findings. A plain sentence becomes a finding with this
    `outcome`. With an outcome of None, it is a warning.
    """
    sentence_outcome = None if outcome is None else Outcome(outcome)

    def as_check(function: Callable[[Evidence], Any]) -> Check:
        @wraps(function)
        def run(evidence: Evidence) -> Iterator[Finding]:
            results: Any = function(evidence)
            if isinstance(results, str | Finding | bool):  # a bool is passed on, for the judge to report as a mistake
                results = [results]
            for result in results or ():
                if isinstance(result, str):
                    yield Finding(name, None, result, sentence_outcome)
                else:
                    yield result

        return run

    return register("check", name, CHECKS, as_check)
