"""Reads the stacks of a run's calls, to tell a tool's own lines from a shared helper's and from the agent's loop."""

from collections import defaultdict

from tripup.core.calls import Call, Seam
from tripup.core.locations import Frame, Stack, own_frames
from tripup.core.targets import without_ids
from tripup.grading.checks.base import Evidence


def function_of(frame: Frame) -> str:
    """Returns a name for the function that a frame is in, which is unique in the user's code."""
    return f"{frame.file} {frame.function}".rstrip()


class CodeMap:
    """Which lines of the user's code make which calls, in a trial and in its baseline."""

    def __init__(self, evidence: Evidence) -> None:
        self._calls = evidence.trial.calls
        self._stacks: dict[str, set[Stack]] = defaultdict(set)  # the user's frames, by target
        for call in (*self._calls, *(evidence.baseline.calls if evidence.baseline else ())):
            frames = own_frames(call.stack)
            if frames and call.seam is not Seam.FUNCTION:
                self._stacks[without_ids(call.target)].add(tuple(frames))

    @property
    def model_lines(self) -> set[Frame]:
        """The lines that call a model, or that run a framework which does."""
        return {self.particular(stack, "model") for stack in self._stacks.get("model", ())}

    def seen(self, call: Call | None) -> Call | None:
        """Returns the call if the user's code is on its stack, and else the nearest model call of which that holds."""
        if call and own_frames(call.stack):
            return call
        return self.model_call(call)

    def model_call(self, near: Call | None) -> Call | None:
        """Returns the last model call up to this one that has the user's code on its stack, or else the first."""
        calls = [call for call in self._calls if call.seam is Seam.MODEL and own_frames(call.stack)]
        earlier = [call for call in calls if near is None or call.step <= near.step]
        if earlier:
            return earlier[-1]
        return calls[0] if calls else None

    def particular(self, stack: Stack, target: str) -> Frame:
        """Returns the innermost of the user's frames that serves this target alone, or the innermost if none does.

        That leaves out a helper through which other calls go too.
        """
        others = [other for name, stacks in self._stacks.items() if name != without_ids(target) for other in stacks]
        innermost, *outer = own_frames(stack)
        if all(function_of(other[0]) != function_of(innermost) for other in others):
            return innermost
        shared = {frame for other in others for frame in other}
        return next((frame for frame in outer if frame not in shared), innermost)
