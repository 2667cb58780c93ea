"""The `result-layout` fault: an MCP result holds its data elsewhere than in one block of text."""

from tripup.core.calls import Call, Seam
from tripup.faults.actions import Action
from tripup.faults.base import ODD_REPLY, Hit, fault
from tripup.faults.mcp_actions import LayOut
from tripup.faults.mcp_calls import goes_to_the_model, is_first_of_its_server, is_tool_call

_DETAILS = {
    "structured": "with its data only in structuredContent",
    "resource": "with its data in an embedded resource",
    "blocks": "with its data in a second block",
    "bare": "with no isError, and with _meta",
}


@fault(
    "result-layout",
    seams={Seam.MCP},
    family=ODD_REPLY,
    options={"how": tuple(_DETAILS)},
    variants=[{}, {"how": "resource"}, {"how": "bare"}],
    seen=[
        "https://github.com/nicobailon/pi-mcp-adapter/issues/113",
        "https://github.com/google/adk-go/issues/1391",
        "https://github.com/anthropics/claude-code/issues/89630",
    ],
)
def result_layout(hit: Hit) -> Action | None:
    """The true result is only in `structuredContent`, or follows a line of text as an embedded resource or a block.

    With `how=bare` it has no `isError`, which is optional, and has `_meta`. The default sweep plans it only for a read
    whose result goes to the model. Code that picks apart the result of one known tool may rely on its layout.
    """
    how = hit.options["how"]

    def applies_to(call: Call) -> bool:
        has_data = call.structured is not None if how == "structured" else bool(call.result)
        return is_tool_call(call) and has_data

    def is_worth_planning(call: Call) -> bool:
        return applies_to(call) and not call.write and goes_to_the_model(hit, call)

    if not applies_to(hit.call) or (hit.planning and not is_first_of_its_server(hit, is_worth_planning)):
        return None
    return LayOut(how, detail=_DETAILS[how])
