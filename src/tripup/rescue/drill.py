"""Chooses the calls at which a drill's faults fire.

A real job has no baseline, so its length comes from `--steps` or from an earlier run.
"""

from msgspec.structs import replace

from tripup.core.calls import Seam
from tripup.engine.context import RunContext
from tripup.errors import TripupError
from tripup.faults.plan.schedule import calls_of
from tripup.faults.plan.spec import Case, FaultSpec
from tripup.rescue.cataloging import earlier_run


def number_faults(context: RunContext, case: Case, steps: int | None) -> tuple[Case, int]:
    """Returns the case with a call's number for each `at`, and the job's number of model calls (0 if unknown)."""
    earlier = None if steps else earlier_run(context)

    def numbered(spec: FaultSpec) -> FaultSpec:
        if spec.on is None and Seam.MODEL in spec.fault.seams:  # or the job's writes would count, and be hit
            spec = replace(spec, on="model")
        length = steps or len(calls_of(spec, earlier))
        if isinstance(spec.at, str) and not length:
            raise TripupError(
                f"--fault: at={spec.at} needs the job's length, and no whole run of this command is in the catalog. "
                f"Pass --steps N, the number of calls of {spec.on or 'its target'}, or give `at` a call's number."
            )
        return replace(spec, at=spec.call_number(length))

    model_calls = len(earlier.model_calls) if earlier else 0
    return tuple(map(numbered, case)), steps or model_calls
