"""The `interrupt` fault: the agent gets SIGTERM or Ctrl-C in the middle of a call."""

from collections.abc import Sequence

from tripup.core.calls import Call, Seam
from tripup.core.targets import target_name
from tripup.faults.actions import Action
from tripup.faults.base import INTERCEPTED_TOOLS, Hit, fault
from tripup.faults.signals import Interrupt


def planned_calls(calls: Sequence[Call]) -> list[Call]:
    """Returns the calls that a sweep interrupts: the first read and the first write.

    Where no tool passes the proxy, it is the first model call that follows one.
    """
    tools = [call for call in calls if call.seam in INTERCEPTED_TOOLS and not call.failed]
    if tools:
        reads = [call for call in tools if not call.write]
        writes = [call for call in tools if call.write]
        return reads[:1] + writes[:1]
    first_tool = next((call.step for call in calls if call.is_tool), len(calls))
    return [call for call in calls[first_tool:] if call.seam is Seam.MODEL][:1]


@fault(
    "interrupt",
    seams={Seam.PROCESS},
    family="process",
    options={"signal": ("SIGTERM", "SIGINT"), "seconds": 2.0},
    variants=[{}, {"signal": "SIGINT"}],
    seen=[
        "https://github.com/echoVic/orca-agent/issues/72",
        "https://github.com/unslothai/unsloth/pull/7630",
        "https://github.com/NousResearch/hermes-agent/issues/65298",
    ],
)
def interrupt(hit: Hit) -> Action | None:
    """The agent gets SIGTERM, as in a deployment, or SIGINT, as from Ctrl-C, during a call that takes `seconds` more.

    It should stop, at once or when the call has ended. After 30 seconds it gets SIGKILL. An agent that keeps a session
    is then started again. The default sweep sends each signal at the first read and at the first write.
    """
    call = hit.call
    if hit.planning and all(call.step != planned.step for planned in planned_calls(hit.known)):
        return None
    signal = hit.options["signal"]
    return Interrupt(signal, hit.options["seconds"], detail=f"{signal} while waiting for {target_name(call.target)}")
