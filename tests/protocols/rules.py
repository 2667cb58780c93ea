"""What real providers refuse with a 400, judged on the body alone and without the dialects' help."""

import json
import re

NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
UNIONS = {"oneOf", "anyOf", "allOf"}


def nodes(value):
    if isinstance(value, dict):
        yield value
    for child in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from nodes(child)


def closed(schema):
    return all(node.get("additionalProperties") is False for node in nodes(schema) if node.get("type") == "object")


def openai_schema(schema, strict):
    assert schema["type"] == "object" and not schema.keys() & {*UNIONS, "enum", "not"}
    assert all("items" in node for node in nodes(schema) if node.get("type") == "array")
    if strict:
        assert closed(schema)
        assert all(set(n["properties"]) == set(n.get("required", ())) for n in nodes(schema) if "properties" in n)


def openai_common(body, functions, output):
    assert functions or not body.keys() & {"tools", "tool_choice", "parallel_tool_calls"}
    for function in functions:
        assert NAME.fullmatch(function["name"])
        openai_schema(function.get("parameters") or {"type": "object"}, function.get("strict"))
    if output.get("type") == "json_object":
        assert "json" in json.dumps(body.get("messages") or body["input"]).lower()
    if output.get("type") == "json_schema":
        output = output.get("json_schema", output)
        assert NAME.fullmatch(output["name"])
        openai_schema(output["schema"], output.get("strict"))
    if body["model"].startswith("gpt-5"):
        assert not body.keys() & {"temperature", "top_p", "stop"}


def chat(body):
    allowed = "model messages tools tool_choice parallel_tool_calls stream stream_options response_format stop seed"
    assert body.keys() <= {*allowed.split(), "max_completion_tokens", "temperature", "top_p"}
    assert len(body.get("stop", ())) <= 4 and (body.get("stream") or "stream_options" not in body)
    openai_common(body, [tool["function"] for tool in body.get("tools", ())], body.get("response_format", {}))
    waiting = set()
    for message in body["messages"]:
        if message["role"] == "tool":
            assert message["tool_call_id"] in waiting and isinstance(message["content"], str)
            waiting.remove(message["tool_call_id"])
            continue
        assert not waiting and (message["content"] is not None or message["tool_calls"])
        for call in message.get("tool_calls", ()):
            assert len(call["id"]) <= 40 and call["id"] not in waiting and NAME.fullmatch(call["function"]["name"])
            waiting.add(call["id"])
    assert not waiting


def responses(body):
    allowed = "model input tools tool_choice parallel_tool_calls stream text store max_output_tokens temperature top_p"
    assert body.keys() <= set(allowed.split()) and body.get("max_output_tokens", 16) >= 16
    openai_common(body, body.get("tools", []), body.get("text", {}).get("format", {}))
    calls = [item for item in body["input"] if item.get("type") == "function_call"]
    answered = [item["call_id"] for item in body["input"] if item.get("type") == "function_call_output"]
    assert sorted(call["call_id"] for call in calls) == sorted(set(answered)) == sorted(answered)
    assert all(len(call["call_id"]) <= 64 and NAME.fullmatch(call["name"]) for call in calls)
    for item in body["input"]:
        assert "id" not in item and item.get("type") != "reasoning"  # another provider holds neither
        if isinstance(item.get("content"), list):
            assert all(block["type"].startswith("input_") != (item["role"] == "assistant") for block in item["content"])


def alternate(roles, model):
    assert roles == ["user", model] * (len(roles) // 2) + ["user"]


def anthropic(body):
    allowed = "model messages system tools tool_choice stream max_tokens stop_sequences output_config"
    assert body.keys() <= set(allowed.split()) and body["max_tokens"] > 0
    assert all(stop.strip() for stop in body.get("stop_sequences", ())) and (
        "tools" in body or "tool_choice" not in body
    )
    alternate([message["role"] for message in body["messages"]], "assistant")
    for tool in body.get("tools", ()):
        schema = tool["input_schema"]
        assert NAME.fullmatch(tool["name"]) and schema["type"] == "object" and not schema.keys() & UNIONS
        assert closed(schema) or not tool.get("strict")
    output = body.get("output_config", {})
    assert closed(output) and not any(node.keys() & {"minimum", "maxLength", "oneOf"} for node in nodes(output))
    waiting, used = [], []
    for message in body["messages"]:
        blocks = message["content"]
        assert blocks and all(block["text"].strip() for block in blocks if block["type"] == "text")
        assert sorted(block.get("tool_use_id", "") for block in blocks[: len(waiting)]) == sorted(waiting)
        assert not any(block["type"] == "tool_result" for block in blocks[len(waiting) :])
        assert all(block["content"] for block in blocks if block.get("is_error"))
        calls = [block for block in blocks if block["type"] == "tool_use"]
        assert all(NAME.fullmatch(c["id"]) and NAME.fullmatch(c["name"]) and type(c["input"]) is dict for c in calls)
        waiting = [call["id"] for call in calls]
        used += waiting
    assert len(set(used)) == len(used)


def gemini(body):
    assert body.keys() <= {"contents", "systemInstruction", "tools", "toolConfig", "generationConfig"}
    assert len(body.get("generationConfig", {}).get("stopSequences", ())) <= 5
    alternate([content["role"] for content in body["contents"]], "model")
    for function in (function for tool in body.get("tools", ()) for function in tool["functionDeclarations"]):
        assert re.fullmatch(r"[a-zA-Z_][\w.:-]{0,63}", function["name"])
        assert "parameters" not in function  # that field takes only a subset of JSON Schema
    waiting = []
    for content in body["contents"]:
        parts = content["parts"]
        assert parts and all(part["text"] for part in parts if "text" in part)
        results = [part["functionResponse"] for part in parts if "functionResponse" in part]
        assert [result["name"] for result in results] == waiting
        assert all(isinstance(result["response"], dict) for result in results)
        calls = [part for part in parts if "functionCall" in part]
        assert not calls or calls[0].get("thoughtSignature")
        waiting = [call["functionCall"]["name"] for call in calls]


def interactions(body):
    allowed = "model input system_instruction tools generation_config response_format stream store"
    assert body.keys() <= set(allowed.split()) and body.get("store") is False
    waiting, is_signed = [], False
    for step in body["input"]:
        kind = step["type"]
        assert not waiting or kind != "user_input"
        is_signed = kind == "thought" or (is_signed and kind in ("model_output", "function_call"))
        if kind == "function_call":
            assert is_signed and type(step["arguments"]) is dict
            waiting.append(step["id"])
        elif kind == "function_result":
            waiting.remove(step["call_id"])
    assert not waiting and body["input"][0]["type"] == "user_input"


RULES = {
    "openai-chat": chat,
    "openai-responses": responses,
    "anthropic": anthropic,
    "gemini": gemini,
    "gemini-interactions": interactions,
}
