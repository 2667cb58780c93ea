"""Tasks and fault variants that everyday runs leave out, so that nobody can tune an agent to them."""

import hashlib
from collections.abc import Iterable
from functools import cached_property

from tripup.core.text import count
from tripup.engine.settings import Job, Settings
from tripup.faults.base import FAULTS
from tripup.faults.plan.planner import Plan
from tripup.faults.plan.spec import Case


def held(names: Iterable[str], share: float, seed: int) -> frozenset[str]:
    """This share of the names, and never all. Seeds 0, 1, 2... take each name in turn."""
    ring = sorted(set(names), key=lambda name: hashlib.sha256(name.encode()).digest())
    size = min(max(1, round(share * len(ring))), len(ring) - 1) if share else 0
    return frozenset(ring[(seed * size + place) % len(ring)] for place in range(size))


class HeldOut:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    @cached_property
    def _tasks(self) -> frozenset[str]:
        settings = self._settings
        return held((task.identity for task in settings.config.task), settings.config.hold_out, settings.seed)

    @cached_property
    def _faults(self) -> frozenset[str]:
        """None where the user has named the faults."""
        settings = self._settings
        variants = (f"{fault.name} {times}" for fault in FAULTS.values() for times in fault.sweep)
        return held(variants, 0 if settings.cases else settings.config.hold_out, settings.seed)

    def holds(self, job: Job, case: Case = ()) -> bool:
        return job.task.identity in self._tasks or self._has_held_fault(case)

    def _has_held_fault(self, case: Case) -> bool:
        return any(f"{spec.name} {spec.times}" in self._faults for spec in case)

    def hides(self, case: Case) -> bool:
        return not self._settings.reveal and self._has_held_fault(case)

    @property
    def jobs(self) -> list[Job]:
        """Those to run. A held-out task that is all that was asked for is run, and marked."""
        every = self._settings.jobs
        return every if self._settings.reveal else [job for job in every if not self.holds(job)] or every

    @cached_property
    def notes(self) -> list[str]:
        tasks = len({job.task.identity for job in self._settings.jobs} - {job.task.identity for job in self.jobs})
        parts = [
            count(number, noun) for number, noun in ((tasks, "task"), (len(self._faults), "fault variant")) if number
        ]
        if self._settings.reveal or not parts:
            return []
        return [f"{' and '.join(parts)} held out by seed {self._settings.seed}; --reveal runs them and reports the gap"]

    def withhold(self, plan: Plan) -> Plan:
        return Plan([entry for entry in plan.entries if not self.hides(entry.case)], plan.left_out + self.notes)
