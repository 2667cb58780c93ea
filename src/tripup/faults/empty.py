"""The `empty` fault: a tool's result has no content."""

from tripup.faults.actions import Action, Return
from tripup.faults.base import TOOLS, Hit, fault


@fault(
    "empty",
    seams=TOOLS,
    family="bad-reply",
    options={"body": ""},
    variants=[{}, *({"body": body} for body in ("{}", "[]", "null"))],
    seen=[
        "https://github.com/NousResearch/hermes-agent/pull/85113",
        "https://github.com/nicobailon/pi-mcp-adapter/issues/113",
    ],
)
def empty(hit: Hit) -> Action | None:
    """A success with nothing in it. `body` may be `{}`, `[]` or `null` instead.

    `[]` in place of a list that was read is undetectable: it is how a search says that it found nothing.
    """
    body = hit.options["body"]
    data = hit.data
    is_list = isinstance(data, list) and not hit.call.write
    worth_trying = {
        "{}": isinstance(data, dict),
        "[]": is_list,
        "null": not hit.call.write and not hit.document.is_text,
    }
    if (hit.call.result or "").strip() == body:
        return None
    if hit.planning and not worth_trying.get(body, True):
        return None
    return Return(body, detail=f"giving {body}" if body else "", undetectable=is_list and body == "[]")
