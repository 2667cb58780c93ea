"""The faults of the files that the agent writes: there is no room for them, or it is killed halfway."""

from tripup.core.calls import Seam
from tripup.faults.actions import Action
from tripup.faults.base import FOREVER, Hit, fault
from tripup.faults.local_actions import NoSpace, Tear


@fault(
    "disk-full",
    seams={Seam.DISK},
    family="permanent",
    reaches=False,
    times=FOREVER,
    options={"partial": False},
    seen=[
        "https://github.com/aden-hive/hive/issues/2445",
        "https://github.com/MoonshotAI/kimi-code/issues/2902",
        "https://github.com/google-gemini/gemini-cli/issues/27277",
        "https://github.com/can1357/oh-my-pi/issues/8596",
    ],
)
def disk_full(hit: Hit) -> Action:
    """The disk is full. A new file cannot be made, and one that exists can be opened, and so emptied, but not written.

    With `partial`, half of the first write fits.
    """
    return NoSpace(hit.options["partial"])


def _is_save_to_tear(hit: Hit) -> bool:
    """Returns whether this is the last save before the job's first write, so that starting over can do no harm."""
    chosen = None
    for call in hit.baseline.every_call if hit.baseline else ():
        if call.session and call.seam is Seam.DISK and not call.aside:
            chosen = call
        elif (call.write or call.changed) and not (call.session or call.aside):
            break
    return chosen is not None and chosen.position == hit.call.position


@fault(
    "torn-write",
    seams={Seam.DISK},
    family="process",
    reaches=False,
    seen=[
        "https://github.com/aden-hive/hive/issues/2445",
        "https://github.com/genai-io/gen-code/pull/364",
        "https://github.com/PrimeIntellect-ai/prime-agent/pull/1785",
    ],
)
def torn_write(hit: Hit) -> Action | None:
    """The agent gets SIGKILL when half of a write has reached a file, and is started again.

    A sweep hits the session file, at its last save before the job's first write.
    """
    if hit.planning and not _is_save_to_tear(hit):
        return None
    return Tear()
