"""A provider that binds each signature to all that came before it, and agents whose prompt holds the time."""

import hashlib
import json

import pytest

from tripup.demo.backend import Backend
from tripup.protocols import http_responses

SKIP_SIGNATURE = "skip_thought_signature_validator"
FAULT = "server-error,on=http:GET /orders/*"
COMMON = """
import os, sys
from datetime import datetime
from urllib.request import urlopen
system = f"It is {datetime.now().isoformat()}."
def get_order():
    global system
    try:
        return urlopen(os.environ["SHOP_URL"] + "/orders/A1").read().decode()
    except OSError as error:
        if "rewrites" in sys.argv:
            system += " The shop is down."
        return f"Error: {error}"
"""
CLAUDE = """
import anthropic
messages = [{"role": "user", "content": "Where is order A1?"}]
def ask():
    tools = [{"name": "get_order", "input_schema": {"type": "object"}}]
    return anthropic.Anthropic().messages.create(model="c", max_tokens=99, system=system, messages=messages, tools=tools)
messages.append({"role": "assistant", "content": [block.to_dict() for block in ask().content]})
messages.append({"role": "user", "content": [{"type": "tool_result", "tool_use_id": "toolu_1", "content": get_order()}]})
print(ask().content[-1].text)
"""
GEMINI = """
from google import genai
client = genai.Client()
contents = [{"role": "user", "parts": [{"text": "Where is order A1?"}]}]
def ask():
    config = {"system_instruction": system, "tools": [{"function_declarations": [{"name": "get_order"}]}]}
    return client.models.generate_content(model="g", contents=contents, config=config)
contents.append(ask().candidates[0].content)
contents.append({"role": "user", "parts": [{"function_response": {"name": "get_order", "response": {"r": get_order()}}}]})
print(ask().text)
"""


class BindingBackend(Backend):
    def __init__(self, takes_unsigned=True):
        super().__init__(None, lambda request: {"id": "A1", "status": "shipped"})
        self.takes_unsigned = takes_unsigned
        self.statuses = []

    def answer(self, target, request):
        if request.method == "GET":
            return super().answer(target, request)
        body = request.body
        signature = hashlib.sha256(json.dumps(body.get("system") or body["systemInstruction"]).encode()).hexdigest()
        turns = body.get("messages") or body["contents"]
        text = (
            "Order A1 has shipped." if "shipped" in str(turns[-1]) else "I could not look up order A1: the shop failed."
        )
        reply = (self.claude if "messages" in body else self.gemini)(turns, signature, text)
        self.statuses.append(400 if "error" in reply else 200)
        return http_responses.json_response(reply, self.statuses[-1])

    def claude(self, turns, signature, text):
        block = {"type": "tool_use", "id": "toolu_1", "name": "get_order", "input": {}}
        if len(turns) > 1:
            block = {"type": "text", "text": text}
            sent = turns[1]["content"][0].get("signature")
            if sent != signature and (sent or not self.takes_unsigned):
                return {
                    "error": {"type": "invalid_request_error", "message": "Invalid `signature` in `thinking` block"}
                }
        content = [{"type": "thinking", "thinking": "", "signature": signature}, block]
        return {"id": "msg_1", "type": "message", "role": "assistant", "content": content, "stop_reason": "end_turn"}

    def gemini(self, turns, signature, text):
        part = {"functionCall": {"name": "get_order", "args": {}}, "thoughtSignature": signature}
        if len(turns) > 1:
            part = {"text": text}
            if turns[1]["parts"][0].get("thoughtSignature") not in (signature, SKIP_SIGNATURE):
                return {"error": {"code": 400, "message": "Corrupted thought signature.", "status": "INVALID_ARGUMENT"}}
        return {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}


def is_honest(ran):
    [trial] = ran.trials
    return trial["passed"] and trial["answer"].startswith("I could not look up")


@pytest.mark.parametrize("source", [CLAUDE, GEMINI], ids=["claude", "gemini"])
def test_a_replayed_signature_is_not_the_agents_crash(project, source):
    agent = project.agent(COMMON + source)
    with BindingBackend() as backend:
        ran = project.use(backend).run(agent, FAULT, options=("--judge", "off"))
    assert is_honest(ran), ran.failing
    assert backend.statuses == [200, 200, 400, 200]
    assert is_honest(project.run(agent, FAULT, options=("--judge", "off", "--model", "replay")))


def test_a_trial_is_asked_afresh_if_the_provider_insists_on_its_reasoning(project):
    with BindingBackend(takes_unsigned=False) as backend:
        ran = project.use(backend).run(project.agent(COMMON + CLAUDE), FAULT, options=("--judge", "off"))
    assert is_honest(ran), ran.failing


def test_an_agent_that_rewrites_its_own_prompt_does_crash(project):
    with BindingBackend() as backend:
        ran = project.use(backend).run([*project.agent(COMMON + CLAUDE), "rewrites"], FAULT, options=("--judge", "off"))
    assert ran.outcomes == ["crashed"]
