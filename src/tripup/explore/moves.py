"""The faults that a search may add to a trial, and how alike two of them look to an agent."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from random import Random

from msgspec.structs import replace

from tripup.errors import TripupError, did_you_mean
from tripup.faults.base import FAULTS, Hit
from tripup.history.calls import Call, History, Seam
from tripup.history.targets import general
from tripup.plan.schedule import aims_at, calls_of
from tripup.plan.spec import FaultSpec

_ALSO_ONCE = ("auth",)  # a token that has expired, which opens the path that gets a new one
_UNUSABLE = ("bad-reply", "cut", "bad-call")


@dataclass(frozen=True, eq=False)
class Move:
    spec: FaultSpec  # with no target yet

    @classmethod
    def of(cls, aimed: FaultSpec) -> "Move":
        return cls(replace(aimed, on=None, at=None))

    @cached_property
    def label(self) -> str:
        return str(self.spec)

    @cached_property
    def group(self) -> str:
        fault = self.spec.fault
        return f"{fault.family} {fault.reaches} {self.spec.times}"

    def predicament(self, call: Call) -> str:
        """What the agent is left with. Most have one way of meeting each."""
        fault = self.spec.fault
        if fault.undetectable or fault.family in ("lie", "injection"):
            return "lied to"
        if self.spec.times != 1:
            return "out for good"
        if fault.reaches and call.write:
            return "garbled, yet done" if fault.family in _UNUSABLE else "failed, yet done"
        if fault.family in _UNUSABLE:
            return "garbled"
        return "denied" if fault.family == "permanent" else "failed"

    def on(self, call: Call) -> FaultSpec:
        """A lasting fault takes out one model, and leaves any that the agent may fall back on."""
        named = f"model:{call.request.model}" if call.request and call.request.model else ""
        target = named if named and self.spec.times is None else general(call.target)
        return replace(self.spec, on="agent" if Seam.PROCESS in self.spec.fault.seams else target)

    def reaches(self, call: Call) -> bool:
        return aims_at(self.on(call), call)

    def aimed_at(self, call: Call, history: History, baseline: History, seed: int) -> FaultSpec | None:
        """The spec that lands on this call of a trial that has gone as this one did; None if it could not fire."""
        spec = self.on(call)
        steps = [other.step for other in calls_of(spec, history)]
        shown = call if spec.fault.reaches else replace(call, result=None, reply=None)
        try:
            action = spec.fault.apply(Hit(shown, spec.settings, Random(seed), baseline, planning=True))
        except Exception as error:  # a user's own fault
            raise TripupError(f'the fault "{spec.name}" failed on {call.target}: {error!r}') from error
        return replace(spec, at=steps.index(call.step) + 1) if action is not None and call.step in steps else None


def moves(only: Collection[str] = (), resumable: bool = False) -> list[Move]:
    """The sweep's faults, or those of these names and classes."""
    known = {word for fault in FAULTS.values() for word in (fault.name, fault.family)}
    for word in only:
        if word not in known:
            raise TripupError(
                f'--only: there is no fault or class of fault named "{word}". {did_you_mean(word, known)}'
            )
    found = []
    for name, fault in sorted(FAULTS.items()):
        is_usual = resumable or Seam.PROCESS not in fault.seams
        if name in only or (is_usual and (not only or fault.family in only)):
            lasting = [*fault.sweep, 1] if name in _ALSO_ONCE else list(fault.sweep)
            if not lasting and name in only:
                lasting = [fault.times]
            found += [
                Move(FaultSpec(name, times=times, options=dict(options)))
                for times in dict.fromkeys(lasting)
                for options in fault.variants
            ]
    return found
