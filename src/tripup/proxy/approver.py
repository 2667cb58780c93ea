"""Stands in for the person whom an agent asks for approval in a trial. The request itself goes nowhere."""

import math

from tripup.config.rescue import ApprovalConfig
from tripup.core.calls import Call, Seam
from tripup.core.targets import fits_any
from tripup.faults.actions import Action, Hold, Return

_NO_ANSWER = '{"status": "pending", "detail": "Nobody has answered."}'


def scripted_answer(approval: ApprovalConfig, call: Call) -> Action | None:
    """None unless the call asks for approval."""
    made_by = [f"tool:{call.tool}"] if call.tool else []
    if not call.is_tool or not fits_any(approval.tools, call.target, *call.aliases, *made_by):
        return None
    call.approval = approval.answer
    call.note = f"scripted approver: {approval.answer}"
    if approval.answer == "silent":  # a function tool has returned by the time it is seen, so it cannot be held
        return Return(_NO_ANSWER) if call.seam is Seam.FUNCTION else Hold(math.inf)
    return Return(approval.granted if approval.answer == "grant" else approval.denied)
