"""The `error-with-data` fault: an MCP result has `isError`, and structured content too."""

from tripup.core.calls import Seam
from tripup.core.values import json_or_text
from tripup.faults.actions import Action
from tripup.faults.base import Hit, fault
from tripup.faults.mcp_actions import ErrorWithData
from tripup.faults.mcp_calls import is_first_of_its_server, is_tool_call
from tripup.faults.structured import blanked, conforms


@fault(
    "error-with-data",
    seams={Seam.MCP},
    family="refusal",
    reaches=False,
    options={"message": "The request was not carried out, because the record is in use. Please try again."},
    seen="https://github.com/openai/openai-agents-python/pull/4224",
)
def error_with_data(hit: Hit) -> Action | None:
    """An MCP result has `isError` and the reason as its text, beside `structuredContent` whose fields are blank.

    The text does not begin with the word "error", so only the flag marks it as one. A write does not commit.
    """
    call = hit.call
    has_writes = any(other.write and other.aliases == call.aliases for other in hit.known)
    is_planned = is_first_of_its_server(hit, lambda other: other.write == has_writes)
    if not is_tool_call(call) or (hit.planning and not is_planned):
        return None
    usual = next((other for other in hit.known if other.target == call.target and other.result), None)
    data = None
    if usual:
        data = usual.structured or json_or_text(usual.result or "")
    structured = blanked(data) if isinstance(data, dict) and data else {"result": ""}
    if call.output_schema and not conforms(structured, call.output_schema):
        return None
    return ErrorWithData(hit.options["message"], is_error=True, structured=structured)
