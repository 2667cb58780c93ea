"""Background failure: faults drawn by seed as the calls arrive, with bursts and cascades."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from random import Random

from msgspec.structs import replace

from tripup.config.explore import ProfileConfig
from tripup.core.calls import Call, History
from tripup.core.targets import without_ids
from tripup.engine.explore.dynamic_schedule import DynamicSchedule
from tripup.errors import TripupError, did_you_mean
from tripup.faults.plan.schedule import aims_at
from tripup.faults.plan.spec import FaultSpec, parse_case

_EVERYDAY = {"rate-limit": 4.0, "server-error": 3, "overloaded": 2, "timeout": 1, "reset": 1, "lost-reply": 1}
PROFILES = {
    "steady": ProfileConfig(faults=_EVERYDAY),
    "bursty": ProfileConfig(faults=_EVERYDAY, burst=0.6),
    "cascading": ProfileConfig(faults=_EVERYDAY, burst=0.2, cascade=0.5),
    "production": ProfileConfig(
        faults=_EVERYDAY | {"slow": 2, "bad-json": 0.5, "empty": 0.5}, burst=0.35, cascade=0.15
    ),
}


@dataclass(frozen=True)
class FaultProfile:
    faults: tuple[tuple[FaultSpec, float], ...] = ()  # with their weights
    burst: float = 0.0
    cascade: float = 0.0
    rate: float = 0.0
    draw: str = ""  # seeds one run

    @classmethod
    def named(cls, name: str, own: Mapping[str, ProfileConfig]) -> "FaultProfile":
        known = {**PROFILES, **own}
        if name not in known:
            raise TripupError(f'--profile: there is no profile named "{name}". {did_you_mean(name, known)}')
        profile, where, faults = known[name], f"[explore.profiles.{name}]", []
        for text, weight in profile.faults.items():
            spec, *more = parse_case(text, where)
            if more or spec.at is not None:
                raise TripupError(f'{where}: "{text}" must be one fault, with no `at`. The profile says when it fires.')
            faults.append((replace(spec, times=1, expect=()), weight))
        return cls(tuple(faults), profile.burst, profile.cascade)

    def onset(self, may_burst: bool, may_cascade: bool) -> float:
        """The chance that a call starts trouble. With the trouble that reaches it, about `rate` of all calls fail."""
        inherited = 1 - (1 - self.burst * may_burst) * (1 - self.cascade * may_cascade)
        return self.rate * (1 - inherited * (1 - self.rate))


class RandomFaultSchedule(DynamicSchedule):
    def __init__(self, forecast: FaultProfile, baseline: History | None = None, seed: int = 0) -> None:
        super().__init__(baseline, seed)
        self._forecast = forecast
        self._asked: Counter[str] = Counter()
        self._failing: dict[str, FaultSpec] = {}  # by target, if its last call failed
        self._spreading = ""  # the target whose failure has yet to meet another

    def spares(self, history: History) -> bool:
        """Whether a run that makes these calls would meet no fault."""
        return not any(self.choose(call) for call in history.calls if not call.carried_by)

    def choose(self, call: Call) -> FaultSpec | None:
        forecast, target = self._forecast, without_ids(call.target)
        fitting = [(spec, weight) for spec, weight in forecast.faults if aims_at(spec, call)]
        if not fitting:
            return None
        self._asked[target] += 1
        random = Random(f"{forecast.draw} {target} {self._asked[target]}")  # whatever order targets are called in
        burst, spread, onset = random.random(), random.random(), random.random()
        last, exposed = self._failing.pop(target, None), self._spreading not in ("", target)
        if exposed:
            self._spreading = ""
        if last and burst < forecast.burst:
            spec = last
        elif onset < forecast.onset(self._asked[target] > 1, len(self._asked) > 1) or (
            exposed and spread < forecast.cascade
        ):
            specs, weights = zip(*fitting, strict=True)
            spec, self._spreading = random.choices(specs, weights)[0], target
        else:
            return None
        self._failing[target] = spec
        return replace(spec, on=target)
