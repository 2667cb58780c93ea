"""The `disk-full` fault: there is no room for the files that the agent writes."""

from tripup.core.calls import Seam
from tripup.faults.actions import Action
from tripup.faults.base import FOREVER, Hit, fault
from tripup.faults.local_actions import NoSpace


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
