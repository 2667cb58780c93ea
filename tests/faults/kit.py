"""Faults applied to calls directly, with no agent."""

from random import Random

from tripup.core.calls import Call, History, Seam
from tripup.core.neutral import ModelReply, ModelRequest, Stop, Text, ToolCall
from tripup.faults.base import Hit
from tripup.faults.plan.spec import parse_case


def tool_call(result, target="http:GET /things", arguments=None, **fields):
    seam = Seam.HTTP if target.startswith("http:") else Seam.FUNCTION
    return Call(1, seam, target, arguments=arguments or {}, result=result, origin="https://api.test", **fields)


def model_call(tool="", arguments='{"id": "A1", "amount": 25}', tools=()):
    reply = (
        ModelReply((ToolCall("call_1", tool, arguments),), Stop.TOOL)
        if tool
        else ModelReply((Text("Done."),), Stop.END)
    )
    request = ModelRequest("m", stream=True, tools=tuple(tools))
    return Call(1, Seam.MODEL, "model", dialect="openai-chat", request=request, reply=reply)


def history(*calls, answer=""):
    for step, call in enumerate(calls, 1):
        call.step, call.key = step, call.key or f"key{step}"
    return History(calls=list(calls), answer=answer, first_prose=answer)


def apply(text, call, *others, answer="", planning=False):
    (spec,) = parse_case(text)
    call = tool_call(call) if isinstance(call, str) else call
    return spec.fault.apply(Hit(call, spec.settings, Random(0), history(call, *others, answer=answer), planning))
