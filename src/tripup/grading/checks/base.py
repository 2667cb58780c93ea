"""What a check is: a pure function from the evidence of one trial to findings."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, TypeVar

from tripup.core.calls import History
from tripup.core.registry import register
from tripup.core.verdicts import Finding, Outcome

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class Rules:
    """What the user declared, and what the rehearsal learnt."""

    escalation_tools: tuple[str, ...] = ()  # targets; calling one is an escalation
    escalation_exit_codes: tuple[int, ...] = ()
    volatile_fields: dict[str, list[str]] = field(default_factory=dict)  # by target: arguments that differ each run
    sections: dict[str, Any] = field(default_factory=dict)  # config tables for the checks that have one


@dataclass
class Evidence:
    trial: History
    baseline: History | None = None  # None for a trace from elsewhere
    rules: Rules = field(default_factory=Rules)
    _derived: dict[object, Any] = field(default_factory=dict, repr=False)

    def derive(self, analysis: "Callable[[Evidence], T]") -> T:
        """Run an analysis once, however many checks build on it."""
        if analysis not in self._derived:
            self._derived[analysis] = analysis(self)
        result: T = self._derived[analysis]
        return result


Check = Callable[[Evidence], Iterable[Finding]]
CHECKS: dict[str, Check] = {}


def check(name: str, *, outcome: Outcome | str | None = Outcome.HARMED) -> Callable[[F], F]:
    """Register a check. It returns or yields findings. A plain sentence is one with `outcome`; None warns."""
    verdict = None if outcome is None else Outcome(outcome)

    def made(function: Callable[[Evidence], Any]) -> Check:
        @wraps(function)
        def run(evidence: Evidence) -> Iterator[Finding]:
            found = function(evidence)
            several: Iterable[Any] = [found] if isinstance(found, str | Finding | bool) else found or ()
            for one in several:
                yield Finding(name, None, one, verdict) if isinstance(one, str) else one

        return run

    return register("check", name, CHECKS, made)
