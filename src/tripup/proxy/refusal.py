"""A refusal in words, for seams that have no status line."""

from tripup.faults.actions import Refuse
from tripup.proxy.http_seam import REFUSALS


def refusal_text(action: Refuse) -> tuple[int, str]:
    status, words = REFUSALS[action.problem]
    wait = "" if action.retry_after is None else f" Retry after {action.retry_after:g} s."
    return status, f"Error {status}: {words}.{wait}"
