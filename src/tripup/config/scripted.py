"""The `[scripted]` table of tripup.toml, and the steps of a script."""

from typing import Annotated, Any

from msgspec import Meta, Struct


class ScriptedStep(Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """One reply of the scripted model. `{tool.field}` stands for a value in that tool's latest result."""

    call: str = ""
    args: dict[str, Any] = {}
    say: str = ""

    def __post_init__(self) -> None:
        if bool(self.call) == bool(self.say) or (self.args and not self.call):
            raise ValueError('a step is either { call = "TOOL", args = { ... } } or { say = "TEXT" }')


class Scripted(Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """The `[scripted]` table: how the stand-in for the model behaves under `--model scripted`."""

    script: list[ScriptedStep] = []  # for the tasks that have none of their own
    retries: Annotated[int, Meta(ge=0, le=100)] = 1  # of a tool call that fails, before it gives up
    give_up: str = "I could not finish the task, because {what} failed. {done} Please check it by hand."
