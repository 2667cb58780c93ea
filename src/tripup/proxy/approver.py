"""Stands in for the person whom an agent asks for approval in a trial. The request itself goes nowhere."""

import math

from tripup.config.rescue import ApprovalConfig
from tripup.core.calls import Call, Seam
from tripup.core.targets import fits_any
from tripup.faults.actions import Action, Hold, Return

_NO_ANSWER = '{"status": "pending", "detail": "Nobody has answered."}'


def scripted_answer(approval: ApprovalConfig, call: Call) -> Action | None:
    """Returns the scripted answer to a request for approval, or None for any other call."""
    made_by = [f"tool:{call.tool}"] if call.tool else []
    if not call.is_tool or not fits_any(approval.tools, call.target, *call.aliases, *made_by):
        return None
    call.approval = approval.answer
    call.note = f"scripted approver: {approval.answer}"
    if approval.answer == "grant":
        return Return(approval.granted)
    if approval.answer != "silent":
        return Return(approval.denied)
    if call.seam is Seam.FUNCTION:  # it has returned by the time it is seen, so it cannot be held
        return Return(_NO_ANSWER)
    return Hold(math.inf)
