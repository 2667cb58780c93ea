"""The `kill` fault: the agent's process is killed and restarted."""

from tripup.core.calls import Seam
from tripup.core.targets import target_name
from tripup.faults.actions import Action, Kill
from tripup.faults.base import Hit, fault


def _follows_a_write(hit: Hit) -> bool:
    """Returns whether this is the first call to pass the proxy since a write."""
    earlier = [call for call in hit.known if call.step < hit.call.step]
    for call in reversed(earlier):
        if call.write or call.changed:
            return True
        passed_the_proxy = call.request or (call.is_tool and call.seam is not Seam.FUNCTION)
        if passed_the_proxy:
            return False
    return False


@fault("kill", seams={Seam.PROCESS}, family="process")
def kill(hit: Hit) -> Action | None:
    """The agent gets SIGKILL during a call, after a write commits and before its reply, and is started again.

    Its files and the ledger are kept. It is started with the `resume` command in tripup.toml, or else as at first.
    `on=agent` counts every call; any other target kills it during a call of that target. The default sweep kills at
    each write and just after it, but only an agent that has `resume`: one that starts over is sure to write twice.
    """
    call = hit.call
    if call.write:
        return Kill(detail=f"once {target_name(call.target)} has committed")
    if hit.planning and not _follows_a_write(hit):
        return None
    return Kill(detail=f"waiting for {target_name(call.target)}")
