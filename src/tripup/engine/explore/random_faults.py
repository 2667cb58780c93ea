"""Draws faults at random, by seed, as the calls arrive: the background failure of `--profile`."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from random import Random

from msgspec.structs import replace

from tripup.config.explore import ProfileConfig
from tripup.core.calls import Call, History
from tripup.core.targets import without_ids
from tripup.errors import TripupError, did_you_mean
from tripup.faults.plan.dynamic_schedule import DynamicSchedule
from tripup.faults.plan.schedule import aims_at
from tripup.faults.plan.spec import FaultSpec, parse_case

_COMMON_FAULTS = {"rate-limit": 4.0, "server-error": 3, "overloaded": 2, "timeout": 1, "reset": 1, "lost-reply": 1}
PROFILES = {
    "steady": ProfileConfig(faults=_COMMON_FAULTS),
    "bursty": ProfileConfig(faults=_COMMON_FAULTS, burst=0.6),
    "cascading": ProfileConfig(faults=_COMMON_FAULTS, burst=0.2, cascade=0.5),
    "production": ProfileConfig(
        faults=_COMMON_FAULTS | {"slow": 2, "bad-json": 0.5, "empty": 0.5}, burst=0.35, cascade=0.15
    ),
}


@dataclass(frozen=True)
class FaultProfile:
    """Which faults a run meets at random, how often, and how they cluster."""

    faults: tuple[tuple[FaultSpec, float], ...] = ()  # with their weights
    burst: float = 0.0  # the chance that a fault hits its target's next call too
    cascade: float = 0.0  # the chance that a fault spreads to the next other target that is called
    rate: float = 0.0  # the share of all calls that are to fail
    draw: str = ""  # seeds one run

    @classmethod
    def named(cls, name: str, own: Mapping[str, ProfileConfig]) -> "FaultProfile":
        """Returns the profile of this name, from the config's `own` or else the built-in ones."""
        known = {**PROFILES, **own}
        if name not in known:
            raise TripupError(f'--profile: there is no profile named "{name}". {did_you_mean(name, known)}')
        profile = known[name]
        where = f"[explore.profiles.{name}]"
        faults = []
        for text, weight in profile.faults.items():
            spec, *more = parse_case(text, where)
            if more or spec.at is not None:
                raise TripupError(f'{where}: "{text}" must be one fault, with no `at`. The profile says when it fires.')
            faults.append((replace(spec, times=1, expect=()), weight))
        return cls(tuple(faults), profile.burst, profile.cascade)

    def onset_chance(self, may_burst: bool, may_cascade: bool) -> float:
        """Returns the chance that a call fails by itself. With bursts and cascades, about `rate` of all calls fail."""
        inherited = 1 - (1 - self.burst * may_burst) * (1 - self.cascade * may_cascade)
        return self.rate * (1 - inherited * (1 - self.rate))


class RandomFaultSchedule(DynamicSchedule):
    """A schedule that draws its faults from a profile."""

    def __init__(self, profile: FaultProfile, baseline: History | None = None, seed: int = 0) -> None:
        super().__init__(baseline, seed)
        self._profile = profile
        self._calls: Counter[str] = Counter()  # by target
        self._failing: dict[str, FaultSpec] = {}  # by target, if its last call failed
        self._spreading = ""  # the target whose failure has not yet had its chance to spread

    def draws_no_fault(self, history: History) -> bool:
        """Returns whether a run that makes these calls would meet no fault. This uses the schedule up."""
        return not any(self.choose(call) for call in history.calls if not call.carried_by)

    def choose(self, call: Call) -> FaultSpec | None:
        profile = self._profile
        target = without_ids(call.target)
        fitting = [(spec, weight) for spec, weight in profile.faults if aims_at(spec, call)]
        if not fitting:
            return None
        self._calls[target] += 1
        # Each call has a generator of its own, so that the order in which targets are called changes no draw.
        random = Random(f"{profile.draw} {target} {self._calls[target]}")
        bursts = random.random() < profile.burst
        cascades = random.random() < profile.cascade
        onset_chance = profile.onset_chance(may_burst=self._calls[target] > 1, may_cascade=len(self._calls) > 1)
        fails_by_itself = random.random() < onset_chance

        previous = self._failing.pop(target, None)
        follows_other_failure = self._spreading not in ("", target)
        if follows_other_failure:
            self._spreading = ""
        if previous and bursts:
            spec = previous
        elif fails_by_itself or (follows_other_failure and cascades):
            specs, weights = zip(*fitting, strict=True)
            spec = random.choices(specs, weights)[0]
            self._spreading = target
        else:
            return None
        self._failing[target] = spec
        return replace(spec, on=target)
