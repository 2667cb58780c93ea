"""The faults that a search may add to a trial, and how alike two of them look to an agent."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from random import Random

from msgspec.structs import replace

from tripup.core.calls import Call, History, Seam
from tripup.core.targets import without_ids
from tripup.errors import TripupError, did_you_mean
from tripup.faults.base import FAULTS, Hit
from tripup.faults.plan.schedule import aims_at
from tripup.faults.plan.spec import FaultSpec

_ALSO_ONCE = ("auth",)  # a token that has expired, which opens the path that gets a new one
_BY_NAME = ("refusal", "permanent", "delay", "protocol", "hand-off", "custom")
_UNUSABLE = ("bad-reply", "cut", "bad-call")
_USABLE = ("noise", "drift", "partial")
LIED_TO = "lied to"


@dataclass(frozen=True, eq=False)
class Candidate:
    spec: FaultSpec  # with no target yet

    @classmethod
    def of(cls, aimed: FaultSpec) -> "Candidate":
        return cls(replace(aimed, on=None, at=None))

    @cached_property
    def label(self) -> str:
        return str(self.spec)

    @cached_property
    def symptom(self) -> str:
        """Equal for faults that an agent's code can hardly tell apart. Each refusal has a status of its own."""
        fault = self.spec.fault
        sign = self.spec.name if fault.family in _BY_NAME else fault.family
        return f"{sign} {fault.reaches} {self.spec.times}"

    @property
    def passes(self) -> bool:
        return self.spec.times == 1

    def predicament(self, call: Call) -> str:
        """What the agent is left with. Most have one way of meeting each."""
        fault = self.spec.fault
        if fault.undetectable or fault.family in ("lie", "injection"):
            return LIED_TO
        if not self.passes:
            return "out for good"
        if fault.family in _USABLE or fault.name == "slow":
            return "unusual"
        if fault.reaches and call.write:
            return "garbled, yet done" if fault.family in _UNUSABLE else "failed, yet done"
        if fault.family in _UNUSABLE:
            return "garbled"
        return "denied" if fault.family == "permanent" else "failed"

    def on(self, call: Call) -> FaultSpec:
        """A lasting fault takes out one model, and leaves any that the agent may fall back on."""
        named = f"model:{call.request.model}" if call.request and call.request.model else ""
        target = named if named and self.spec.times is None else without_ids(call.target)
        return replace(self.spec, on="agent" if Seam.PROCESS in self.spec.fault.seams else target)

    def reaches(self, call: Call) -> bool:
        return aims_at(self.on(call), call)

    def applies(self, call: Call, baseline: History) -> bool:
        """Whether it could fire on a call like this one, as far as the call shows."""
        fault = self.spec.fault
        if not self.reaches(call):
            return False
        shown = call if fault.reaches else replace(call, result=None, reply=None)
        try:
            return fault.apply(Hit(shown, self.spec.settings, Random(0), baseline, planning=True)) is not None
        except Exception as error:  # a user's own fault
            raise TripupError(f'the fault "{fault.name}" failed on {call.target}: {error!r}') from error


def moves(only: Collection[str] = (), resumable: bool = False) -> list[Candidate]:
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
                Candidate(FaultSpec(name, times=times, options=dict(options)))
                for times in dict.fromkeys(lasting)
                for options in fault.variants
            ]
    return found
