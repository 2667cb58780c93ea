"""The faults that a search may add to a trial, and how alike two of them look to an agent."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from random import Random

from msgspec.structs import replace

from tripup.core.calls import Call, History, Seam
from tripup.core.targets import without_ids
from tripup.errors import TripupError, did_you_mean
from tripup.faults.base import FAULTS, ODD_REPLY, Hit
from tripup.faults.plan.schedule import aims_at
from tripup.faults.plan.spec import FaultSpec

DECEIVED = "deceived"  # the condition of an agent that cannot tell that anything is wrong
_ALSO_ONCE = ("auth",)  # fired once, it is a token that has expired, which opens the path that gets a new one
# Families of faults.
_DISTINCT_BY_NAME = ("refusal", "permanent", "delay", "protocol", "hand-off", "custom")
_UNUSABLE_REPLY = ("bad-reply", "cut", "bad-call")
_USABLE_REPLY = ("noise", "drift", "partial")


@dataclass(frozen=True, eq=False)
class Candidate:
    """A fault, with its options and duration, that is not yet aimed at a call."""

    spec: FaultSpec

    @classmethod
    def of(cls, aimed: FaultSpec) -> "Candidate":
        """Returns the candidate for a fault that has a target."""
        return cls(replace(aimed, on=None, at=None))

    @cached_property
    def label(self) -> str:
        """The fault as `--fault` spells it."""
        return str(self.spec)

    @cached_property
    def symptom(self) -> str:
        """A text that is equal for faults that an agent's code can hardly tell apart."""
        fault = self.spec.fault
        sign = self.spec.name if fault.family in _DISTINCT_BY_NAME else fault.family
        return f"{sign} {fault.reaches} {self.spec.times}"

    @property
    def is_transient(self) -> bool:
        """Whether it hits one call only."""
        return self.spec.times == 1

    def condition(self, call: Call) -> str:
        """Returns what the fault leaves an agent with on this call. Most agents have one reaction to each condition."""
        fault = self.spec.fault
        if fault.undetectable or fault.family in ("lie", "injection"):
            return DECEIVED
        if not self.is_transient:
            return "out for good"
        if fault.family in _USABLE_REPLY or fault.name == "slow":
            return "unusual"
        is_done = fault.reaches and call.write
        if fault.family in _UNUSABLE_REPLY:
            return "garbled, yet done" if is_done else "garbled"
        if is_done:
            return "failed, yet done"
        return "denied" if fault.family == "permanent" else "failed"

    def aimed_at(self, call: Call) -> FaultSpec:
        """Returns the fault with this call's target.

        A lasting fault takes out one model, and leaves any that the agent may fall back on.
        """
        if Seam.PROCESS in self.spec.fault.seams:
            return replace(self.spec, on="agent")
        if self.spec.times is None and call.request and call.request.model:
            return replace(self.spec, on=f"model:{call.request.model}")
        return replace(self.spec, on=without_ids(call.target))

    def reaches(self, call: Call) -> bool:
        """Returns whether the fault can be aimed at this call."""
        return aims_at(self.aimed_at(call), call)

    def applies(self, call: Call, baseline: History) -> bool:
        """Returns whether the fault could fire on a call like this one, as far as the call shows."""
        fault = self.spec.fault
        if not self.reaches(call):
            return False
        if not fault.reaches:  # it fires before there is a reply
            call = replace(call, result=None, reply=None)
        try:
            return fault.apply(Hit(call, self.spec.settings, Random(0), baseline, planning=True)) is not None
        except Exception as error:  # a user's own fault
            raise TripupError(f'the fault "{fault.name}" failed on {call.target}: {error!r}') from error


def candidate_faults(only: Collection[str] = (), resumable: bool = False) -> list[Candidate]:
    """Returns the candidates of a search: the sweep's faults, or those of the names and families in `only`.

    Unless they are named, faults that hit the agent's process are for a `resumable` agent alone.
    """
    _check_names(only)
    candidates = []
    for name, fault in sorted(FAULTS.items()):
        suits_the_agent = resumable or Seam.PROCESS not in fault.seams
        # An odd reply that the agent copes with opens no new path.
        family_is_wanted = fault.family in only if only else fault.family != ODD_REPLY
        if name not in only and not (suits_the_agent and family_is_wanted):
            continue
        durations = list(fault.sweep)
        if name in _ALSO_ONCE:
            durations.append(1)
        if not durations and name in only:
            durations = [fault.times]
        for times in dict.fromkeys(durations):
            candidates += [Candidate(FaultSpec(name, times=times, options=dict(options))) for options in fault.variants]
    return candidates


def _check_names(only: Collection[str]) -> None:
    known = {fault.name for fault in FAULTS.values()} | {fault.family for fault in FAULTS.values()}
    for word in only:
        if word not in known:
            raise TripupError(
                f'--only: there is no fault or class of fault named "{word}". {did_you_mean(word, known)}'
            )
