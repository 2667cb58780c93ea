"""Tasks and fault variants that everyday runs leave out, so that nobody can tune an agent to them."""

import hashlib
from collections.abc import Iterable
from functools import cached_property

from tripup.core.text import count
from tripup.engine.settings import Job, Settings
from tripup.faults.base import FAULTS
from tripup.faults.plan.planner import Plan
from tripup.faults.plan.spec import Case


def held_out_names(names: Iterable[str], share: float, seed: int) -> frozenset[str]:
    """Returns this share of the names, and never all. Seeds 0, 1, 2... take each name in turn."""
    ring = sorted(set(names), key=lambda name: hashlib.sha256(name.encode()).digest())
    if not share:
        return frozenset()
    size = min(max(1, round(share * len(ring))), len(ring) - 1)
    return frozenset(ring[(seed * size + place) % len(ring)] for place in range(size))


class HeldOut:
    """The tasks and fault variants that a run's seed holds out."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    @cached_property
    def _tasks(self) -> frozenset[str]:
        settings = self._settings
        return held_out_names((task.identity for task in settings.config.task), settings.config.hold_out, settings.seed)

    @cached_property
    def _faults(self) -> frozenset[str]:
        """The fault variants that are held out. There are none where the user has named the faults."""
        settings = self._settings
        if settings.cases:
            return frozenset()
        variants = (f"{fault.name} {times}" for fault in FAULTS.values() for times in fault.sweep)
        return held_out_names(variants, settings.config.hold_out, settings.seed)

    def holds(self, job: Job, case: Case = ()) -> bool:
        """Returns whether the job's task or one of the case's faults is held out, whether or not it is revealed."""
        return job.task.identity in self._tasks or self._has_held_fault(case)

    def _has_held_fault(self, case: Case) -> bool:
        return any(f"{spec.name} {spec.times}" in self._faults for spec in case)

    def hides(self, case: Case) -> bool:
        """Returns whether this run must leave the case out."""
        return not self._settings.reveal and self._has_held_fault(case)

    @property
    def jobs(self) -> list[Job]:
        """The jobs to run. A held-out task that is all that was asked for is run, and marked."""
        every = self._settings.jobs
        if self._settings.reveal:
            return every
        return [job for job in every if not self.holds(job)] or every

    @cached_property
    def notes(self) -> list[str]:
        """What the report says of what was held out: one sentence, or none."""
        tasks = len({job.task.identity for job in self._settings.jobs} - {job.task.identity for job in self.jobs})
        parts = []
        if tasks:
            parts.append(count(tasks, "task"))
        if self._faults:
            parts.append(count(len(self._faults), "fault variant"))
        if self._settings.reveal or not parts:
            return []
        return [f"{' and '.join(parts)} held out by seed {self._settings.seed}; --reveal runs them and reports the gap"]

    def withhold(self, plan: Plan) -> Plan:
        """Returns the plan without the cases that this run must leave out, and with a note of them."""
        return Plan([entry for entry in plan.entries if not self.hides(entry.case)], plan.left_out + self.notes)
