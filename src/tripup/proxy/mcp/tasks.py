"""Follows tasks: tool calls whose result the client fetches later.

Revision 2025-11-25 gives the result in reply to `tasks/result`. The Tasks extension of 2026-07-28 puts it inside the
reply to `tasks/get`.
"""

from dataclasses import dataclass, field

from tripup.protocols.loose_json import Json, as_dict, as_str


@dataclass
class TaskState:
    """What one run knows of a task."""

    tool: str = ""
    answered: set[str] = field(default_factory=set)  # the keys of the task's questions that the client has answered
    is_cancelled: bool = False

    @property
    def progress(self) -> tuple[str, ...]:
        """What the client has done to the task. A recorded poll holds only after the same."""
        lines = [f"answered {key}" for key in sorted(self.answered)]
        if self.is_cancelled:
            lines.append("cancelled")
        return tuple(lines)

    def note(self, method: str, parameters: Json) -> None:
        """Notes a request about the task that the server has accepted."""
        self.answered |= as_dict(parameters.get("inputResponses")).keys()
        self.is_cancelled |= method == "tasks/cancel"


def started_by(result: Json) -> str:
    """Returns the id of the task that a call has started in place of giving its result, if it has."""
    if result.get("resultType") == "task":
        return as_str(result.get("taskId"))
    return as_str(as_dict(result.get("task")).get("taskId"))
