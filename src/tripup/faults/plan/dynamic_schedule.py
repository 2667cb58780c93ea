"""A schedule that is made up as the calls arrive, and that a --fault value can repeat afterwards."""

from abc import ABC, abstractmethod

from msgspec.structs import replace

from tripup.core.calls import Call, FaultRecord, History
from tripup.faults.plan.schedule import ArmedFault, Schedule, calls_of
from tripup.faults.plan.spec import Case, FaultSpec


class DynamicSchedule(Schedule, ABC):
    """A schedule that starts empty, and asks `choose` for a fault at each call."""

    def __init__(self, baseline: History | None, seed: int = 0) -> None:
        super().__init__((), baseline, seed)
        self._baseline = baseline
        self._seed = seed
        self._arrived: list[Call] = []

    @abstractmethod
    def choose(self, call: Call) -> FaultSpec | None:
        """Returns the fault for this call, if any, with its target and no `at`."""

    def may_choose(self, call: Call) -> bool:
        """Returns whether `choose` is asked about a call. A tool whose own calls were seen is hit at those."""
        return not call.carried_by

    @property
    def records(self) -> list[FaultRecord]:
        return [armed.record for armed in self._armed if armed.record.fired]

    @property
    def may_fire(self) -> bool:
        return True

    @property
    def case(self) -> Case:
        """The faults that have fired, as a case that does the same again."""
        return tuple(armed.spec for armed in self._armed if armed.record.fired)

    @property
    def so_far(self) -> History:
        """The calls that have arrived and the faults that have fired."""
        return History(calls=self._arrived, faults=self.records)

    def due(self, call: Call, inner_steps: frozenset[int] = frozenset()) -> ArmedFault | None:
        self._arrived.append(call)
        lasting = super().due(call, inner_steps)
        if lasting or not self.may_choose(call):
            return lasting
        spec = self.choose(call)
        if spec is None:
            return None
        arrived = calls_of(spec, self.so_far)
        armed = ArmedFault(replace(spec, at=self._number(spec, arrived)), self._baseline, self._seed, self._arrived)
        for counted in arrived:  # so that its count is as if it had been there from the start
            armed.is_due(counted, by_arrival=self.has_fired)
        self._armed.append(armed)
        return armed

    def _number(self, spec: FaultSpec, arrived: list[Call]) -> int:
        """Numbers the latest call as a schedule does: by the baseline until a fault fires, then by arrival."""
        key = self._arrived[-1].key
        in_baseline = [number for number, call in enumerate(calls_of(spec, self._baseline), 1) if call.key == key]
        repeats = sum(call.key == key for call in arrived)
        if not self.has_fired and 0 < repeats <= len(in_baseline):
            return in_baseline[repeats - 1]
        return len(arrived)
