"""The `kill` fault: the agent's process is killed and restarted."""

from itertools import takewhile

from tripup.core.calls import Call, Seam
from tripup.core.targets import target_name, without_ids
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


def _opens_parallel_calls(hit: Hit) -> bool:
    """Returns whether the model asked for more calls like this one at once, and this is the first of them.

    A kill during a later one shows more, since some of the calls then have a result and some have none.
    """
    call = hit.call

    def is_sibling(other: Call) -> bool:
        return other.call_id != call.call_id and without_ids(other.target) == without_ids(call.target)

    def is_no_model_call(other: Call) -> bool:
        return other.request is None

    before = takewhile(is_no_model_call, reversed(hit.known[: call.step - 1]))
    after = takewhile(is_no_model_call, hit.known[call.step :])
    intercepted = (other for other in after if other.seam is call.seam)
    return any(map(is_sibling, intercepted)) and not any(map(is_sibling, before))


def _is_worth_planning(hit: Hit) -> bool:
    call = hit.call
    if _follows_a_write(hit):
        return True
    is_asked_for = call.is_tool and bool(call.call_id)  # so the kill leaves a call of the model's with no result
    return (call.write or is_asked_for) and not _opens_parallel_calls(hit)


@fault(
    "kill",
    seams={Seam.PROCESS},
    family="process",
    seen=[
        "https://github.com/strands-agents/harness-sdk/pull/1123",
        "https://github.com/google/adk-python/issues/7108",
    ],
)
def kill(hit: Hit) -> Action | None:
    """The agent gets SIGKILL during a call, after a write commits and before its reply, and is started again.

    Its files and the ledger are kept. It is started with the `resume` command in tripup.toml, or else as at first.
    `on=agent` counts every call; any other target kills it during a call of that target. The default sweep kills
    during each tool and just after each write, but only an agent that keeps a session or has `resume`: one that
    starts over is sure to write twice.
    """
    call = hit.call
    if hit.planning and not _is_worth_planning(hit):
        return None
    if call.write:
        return Kill(detail=f"once {target_name(call.target)} has committed")
    return Kill(detail=f"waiting for {target_name(call.target)}")
