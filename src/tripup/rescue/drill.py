"""Fixes where a drill's faults land. A real job has no baseline, so its length must come from elsewhere."""

from msgspec.structs import replace

from tripup.core.calls import Seam
from tripup.engine.context import RunContext
from tripup.errors import TripupError
from tripup.faults.plan.schedule import calls_of
from tripup.faults.plan.spec import Case, FaultSpec
from tripup.rescue.filing import earlier_run


def aim(context: RunContext, case: Case, steps: int | None) -> tuple[Case, int]:
    """The case with a number for each `at`, and how many model calls the job takes (0 if that is not known)."""
    earlier = None if steps else earlier_run(context)

    def aimed(spec: FaultSpec) -> FaultSpec:
        if spec.on is None and Seam.MODEL in spec.fault.seams:  # or the job's writes would count, and be hit
            spec = replace(spec, on="model")
        length = steps or len(calls_of(spec, earlier))
        if isinstance(spec.at, str) and not length:
            raise TripupError(
                f"--fault: at={spec.at} needs the job's length, and no whole run of this command is in the catalog. "
                f"Pass --steps N, the number of calls of {spec.on or 'its target'}, or give `at` a call's number."
            )
        return replace(spec, at=spec.call_number(length))

    return tuple(map(aimed, case)), steps or (len(earlier.model_calls) if earlier else 0)
