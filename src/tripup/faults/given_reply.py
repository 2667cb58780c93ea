"""The `given-reply` faults: a tool gets the very reply that the user, or a production trace, gives."""

from tripup.core.calls import Seam
from tripup.core.neutral import Problem
from tripup.core.values import json_or_text
from tripup.faults.actions import Action, GatewayError, Return
from tripup.faults.base import Hit, Options, fault

_OPTIONS = {"text": "", "status": 200, "kind": ("error", "bad", "plausible")}


def _check_options(options: Options) -> None:
    status = options.get("status", 200)
    if status != 200 and not 400 <= status <= 599:
        raise ValueError("`status` is 200, or from 400 to 599")


def _content_type(text: str) -> str:
    if not isinstance(json_or_text(text), str):
        return "application/json"
    return "text/html" if text.lstrip().startswith("<") else "text/plain"


def _reply(hit: Hit, commits: bool) -> Action:
    text = hit.options["text"]
    status = hit.options["status"]
    kind = hit.options["kind"]
    if status != 200 and hit.call.seam is not Seam.FUNCTION:
        return GatewayError(
            Problem.SERVER_ERROR,
            status=status,
            reason=text,
            content_type=_content_type(text),
            body=text,
            detail=f"a {status}",
        )
    committed = hit.call.arguments if commits else None
    return Return(text, is_error=kind == "error", committed=committed, undetectable=kind == "plausible")


@fault("given-reply", family="refusal", reaches=False, sweep=(), options=_OPTIONS, vet=_check_options)
def given_reply(hit: Hit) -> Action:
    """Your own reply: `text`, with a `status`. A write does not commit.

    With a status of 200, `kind` says what the text is: an `error`, `bad` data, or `plausible` data that no agent could
    tell from the truth.
    """
    return _reply(hit, commits=False)


@fault("given-reply-after-commit", family="connection", sweep=(), options=_OPTIONS, vet=_check_options)
def given_reply_after_commit(hit: Hit) -> Action:
    """The write commits, then the agent gets your own reply, as under `given-reply`."""
    return _reply(hit, commits=True)
