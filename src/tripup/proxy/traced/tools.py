"""What the runs of one incident share: its tool calls, and what they have shown of today's tools."""

from collections import defaultdict
from collections.abc import Sequence

from tripup.core import naming
from tripup.core.calls import Call, History, Seam
from tripup.core.incident import Incident
from tripup.core.targets import without_ids
from tripup.proxy.traced.matching import TracedCalls
from tripup.proxy.traced.shapes import ReplyShape, Way, shows_wrong_shape
from tripup.store.recording.store import Recording


class TracedTools:
    """An incident's tools, as today's agent has them."""

    def __init__(self, incident: Incident, recordings: Sequence[Recording], declared_writes: Sequence[str]) -> None:
        """`recordings` are those of the agent's other tasks, which may answer what the trace cannot."""
        self.use(incident)
        self.recordings = recordings
        self.declared_writes = declared_writes  # the patterns in the config
        self.shapes: dict[str, ReplyShape] = defaultdict(ReplyShape)  # by tool
        self.requests: dict[str, dict[str, bool]] = defaultdict(dict)  # by tool: whether each of its targets writes
        self.lessons = 0  # changes to `shapes`; a run that makes one is to be repeated
        self.asks_service = False  # no read is answered by the trace, so that the two can be compared

    def use(self, incident: Incident) -> None:
        """Goes on with another reading of the same trace, and keeps what is known of the tools."""
        self.incident = incident
        self.calls = TracedCalls(incident)

    def sounds_like_write(self, tool: str) -> bool:
        """Returns whether the trace takes a tool for a write."""
        return any(group[0].write for group in self.calls.groups_of(tool))

    def writes(self, tool: str) -> bool:
        """Returns whether a tool writes: by the requests that it has been seen to make, or else by the trace."""
        requests = self.requests[tool]
        if any(requests.values()):
            return True
        return self.sounds_like_write(tool) and (not requests or naming.sounds_like_write(tool))

    def teach(self, tool: str, error: str) -> None:
        """Has a tool answered in another way, since it gave this in place of the trace's result."""
        self.lessons += self.shapes[tool].learn(error, self.writes(tool))

    def learn_from(self, history: History) -> None:
        """Notes the requests that each tool made in a run, and whether one died of the reply that it was given."""
        finished = {step for call in history.calls for step in call.carried_by}
        unfinished: dict[str, Call] = {}
        model_calls = history.model_calls
        taken_for_writes = {step.name for step in self.calls.steps if self.writes(step.name)}
        for call in history.calls:
            if not call.is_tool or call.seam is Seam.FUNCTION or call.aside:
                continue
            use = self.calls.use_behind(call, [earlier for earlier in model_calls if earlier.step < call.step])
            if use is None:
                continue
            self.requests[use.name][without_ids(call.target)] = call.write
            if call.step not in finished and call.seam is Seam.HTTP:
                unfinished[use.name] = call
        self.lessons += any(not self.writes(tool) for tool in taken_for_writes)  # the trace can answer those
        if not history.exit_code:
            return
        for tool, last in unfinished.items():
            lacks_service = self.shapes[tool].way is Way.SERVICE and last.failed
            if not last.fault and (lacks_service or (not last.failed and shows_wrong_shape(history.stderr))):
                self.teach(tool, history.stderr)
