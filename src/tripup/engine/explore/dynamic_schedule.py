"""A schedule that is made up as the calls arrive, and that a --fault value can repeat afterwards."""

from abc import ABC, abstractmethod

from msgspec.structs import replace

from tripup.core.calls import Call, FaultRecord, History
from tripup.faults.plan.schedule import ArmedFault, Schedule, calls_of
from tripup.faults.plan.spec import Case, FaultSpec


class DynamicSchedule(Schedule, ABC):
    def __init__(self, baseline: History | None, seed: int = 0) -> None:
        super().__init__((), baseline, seed)
        self._baseline, self._seed = baseline, seed
        self._arrived: list[Call] = []

    @abstractmethod
    def choose(self, call: Call) -> FaultSpec | None:
        """The fault for this call, with its target and no `at`."""

    @property
    def records(self) -> list[FaultRecord]:
        return [armed.record for armed in self._armed if armed.record.fired]

    @property
    def may_fire(self) -> bool:
        return True

    @property
    def case(self) -> Case:
        """The --fault value that does the same again."""
        return tuple(armed.spec for armed in self._armed if armed.record.fired)

    @property
    def so_far(self) -> History:
        return History(calls=self._arrived, faults=self.records)

    def due(self, call: Call, inner_steps: frozenset[int] = frozenset()) -> ArmedFault | None:
        self._arrived.append(call)
        if (lasting := super().due(call, inner_steps)) or call.carried_by or not (spec := self.choose(call)):
            return lasting
        arrived = calls_of(spec, self.so_far)
        armed = ArmedFault(replace(spec, at=self._number(spec, arrived)), self._baseline, self._seed, self._arrived)
        for counted in arrived:
            armed.is_due(counted, by_arrival=self.has_fired)
        self._armed.append(armed)
        return armed

    def _number(self, spec: FaultSpec, arrived: list[Call]) -> int:
        """As a schedule counts: by the baseline until a fault has fired, and then by arrival."""
        key = self._arrived[-1].key
        usual = [number for number, one in enumerate(calls_of(spec, self._baseline), 1) if one.key == key]
        repeats = sum(one.key == key for one in arrived)
        return usual[repeats - 1] if not self.has_fired and 0 < repeats <= len(usual) else len(arrived)
