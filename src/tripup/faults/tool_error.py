"""The `tool-error` fault: a tool reports an error in an otherwise successful reply."""

import json

from tripup.core.calls import Seam
from tripup.faults.actions import Action, Return
from tripup.faults.base import Hit, fault

_JSON_RPC_INTERNAL_ERROR = -32603


@fault(
    "tool-error",
    family="refusal",
    reaches=False,
    options={"message": "The operation failed. Please try again."},
    seen=["https://github.com/openai/openai-agents-python/pull/4224"],
)
def tool_error(hit: Hit) -> Action:
    """An error inside a success: a 200 with an error for its body, or `isError` in MCP. A write does not commit."""
    call = hit.call
    message = hit.options["message"]
    if call.seam is not Seam.HTTP:
        return Return(f"Error: {message}", is_error=True)
    sent = call.arguments if isinstance(call.arguments, dict) else {}
    is_graphql = "{" in str(sent.get("query")) and ("graphql" in call.target.lower() or "variables" in sent)
    body: dict[str, object] = {"ok": False, "error": message}
    if "jsonrpc" in sent:
        body = {"jsonrpc": "2.0", "id": sent.get("id"), "error": {"code": _JSON_RPC_INTERNAL_ERROR, "message": message}}
    elif is_graphql:
        body = {"data": None, "errors": [{"message": message}]}
    return Return(json.dumps(body), is_error=True)
