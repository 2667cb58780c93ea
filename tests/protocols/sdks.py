"""One conversation, sent through each official SDK in its own notation, and what the SDK made of the reply."""

import json
from functools import cache
from typing import NamedTuple

import anthropic
import boto3
import ollama
import openai
from google import genai
from google.oauth2.credentials import Credentials

from tripup.core.neutral import ModelReply, Stop, Text, ToolCall, Usage

SYSTEM, TASK = "You work for a shop.", "Refund A1 and B2, s'il vous plaît."
SCHEMA = {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]}
TOOL = {"name": "look_up", "description": "Finds an order."}
STEPS = [("call_1", {"order": "A1"}, "paid 149.99"), ("call_2", {"order": "B2"}, "paid 20")]

WORDS = "Both are refunded: 149,99 € and 20 € ✅\n\ndata: done"
REFUNDS = [("refund", {"order": "A1", "amount": 149.99}), ("refund", {"order": "B2", "amount": 20}), ("log_out", {})]
ANSWER = ModelReply((Text(WORDS),), Stop.END, "reply_1", "m", Usage(11, 7))
CALLS = tuple(ToolCall(f"call_r{n}", name, json.dumps(arguments)) for n, (name, arguments) in enumerate(REFUNDS))
ACTION = ModelReply((Text("On it."), *CALLS), Stop.TOOL, "reply_2", "m", Usage(11, 7))


class Seen(NamedTuple):
    text: str
    calls: list  # of (name, arguments); arguments that are not JSON stay text
    stop: str | None
    usage: tuple | None


def parsed(arguments):
    try:
        return json.loads(arguments)
    except ValueError:
        return arguments


@cache
def client(name, url):
    """With default retries. The OpenAI and Anthropic SDKs check each reply against their types."""
    strict = {"_strict_response_validation": True}
    keys = {"aws_access_key_id": "AKID", "aws_secret_access_key": "secret"}
    match name:
        case "openai-chat" | "openai-responses":
            return openai.OpenAI(base_url=f"{url}/v1", api_key="key", **strict)
        case "azure-chat" | "azure-responses":
            return openai.AzureOpenAI(azure_endpoint=url, api_key="key", api_version="2025-04-01-preview", **strict)
        case "anthropic":
            return anthropic.Anthropic(base_url=url, api_key="key", **strict)
        case "vertex-anthropic":
            return anthropic.AnthropicVertex(base_url=url, region="r", project_id="p", access_token="key", **strict)
        case "bedrock-anthropic":
            return anthropic.AnthropicBedrock(
                base_url=url, aws_region="us-east-1", aws_access_key="AKID", aws_secret_key="secret", **strict
            )
        case "gemini" | "gemini-interactions":
            return genai.Client(api_key="key", http_options={"base_url": url})
        case "vertex-gemini" | "vertex-gemini-interactions":
            place = {"project": "p", "location": "r", "credentials": Credentials("key")}
            return genai.Client(vertexai=True, http_options={"base_url": url}, **place)
        case "bedrock":
            return boto3.Session().client("bedrock-runtime", "us-east-1", endpoint_url=url, **keys)
        case "ollama":
            return ollama.Client(url)


def ask_chat(sdk, model, stream):
    calls = [
        {"id": id, "type": "function", "function": {"name": "look_up", "arguments": json.dumps(arguments)}}
        for id, arguments, _ in STEPS
    ]
    messages = [
        {"role": "system", "content": SYSTEM},
        {"role": "user", "content": TASK},
        {"role": "assistant", "content": None, "tool_calls": calls},
        *({"role": "tool", "tool_call_id": id, "content": result} for id, _, result in STEPS),
    ]
    tools = [{"type": "function", "function": {**TOOL, "parameters": SCHEMA}}]
    asked = {"model": model, "messages": messages, "tools": tools, "max_completion_tokens": 500}
    if stream:
        with sdk.chat.completions.stream(**asked, stream_options={"include_usage": True}) as events:
            completion = events.until_done().current_completion_snapshot
    else:
        completion = sdk.chat.completions.create(**asked)
    usage = completion.usage and (completion.usage.prompt_tokens, completion.usage.completion_tokens)
    if not completion.choices:
        return Seen("", [], "no choices", usage)
    message = completion.choices[0].message
    made = [(call.function.name, parsed(call.function.arguments)) for call in message.tool_calls or ()]
    return Seen(message.content or "", made, completion.choices[0].finish_reason, usage)


def ask_responses(sdk, model, stream):
    items = [
        {"role": "user", "content": TASK},
        *(
            {"type": "function_call", "call_id": id, "name": "look_up", "arguments": json.dumps(a)}
            for id, a, _ in STEPS
        ),
        *({"type": "function_call_output", "call_id": id, "output": result} for id, _, result in STEPS),
    ]
    tools = [{"type": "function", **TOOL, "parameters": SCHEMA, "strict": False}]
    asked = {"model": model, "instructions": SYSTEM, "input": items, "tools": tools, "max_output_tokens": 500}
    if stream:
        text, made, response = "", [], None
        with sdk.responses.stream(**asked) as events:
            for event in events:
                response = getattr(event, "response", response)
                if event.type == "response.output_text.delta":
                    text += event.delta
                elif event.type == "response.output_item.added" and event.item.type == "function_call":
                    made.append([event.item.name, ""])
                elif event.type == "response.function_call_arguments.delta":
                    made[-1][1] += event.delta
                elif event.type == "response.function_call_arguments.done":
                    made[-1][1] = event.arguments
    else:
        response = sdk.responses.create(**asked)
        text = response.output_text
        made = [(item.name, item.arguments) for item in response.output if item.type == "function_call"]
    stop = response.incomplete_details.reason if response.incomplete_details else response.status
    usage = response.usage and (response.usage.input_tokens, response.usage.output_tokens)
    return Seen(text, [(name, parsed(a)) for name, a in made], None if stop == "in_progress" else stop, usage)


def ask_anthropic(sdk, model, stream):
    uses = [{"type": "tool_use", "id": id, "name": "look_up", "input": arguments} for id, arguments, _ in STEPS]
    results = [{"type": "tool_result", "tool_use_id": id, "content": result} for id, _, result in STEPS]
    messages = [
        {"role": "user", "content": TASK},
        {"role": "assistant", "content": uses},
        {"role": "user", "content": results},
    ]
    tools = [{**TOOL, "input_schema": SCHEMA}]
    asked = {"model": model, "system": SYSTEM, "messages": messages, "tools": tools, "max_tokens": 500}
    if stream:
        with sdk.messages.stream(**asked) as events:
            message = events.get_final_message()
    else:
        message = sdk.messages.create(**asked)
    text = "".join(block.text for block in message.content if block.type == "text")
    made = [(block.name, block.input) for block in message.content if block.type == "tool_use"]
    return Seen(text, made, message.stop_reason, (message.usage.input_tokens, message.usage.output_tokens))


def ask_gemini(sdk, model, stream):
    results = [{"function_response": {"name": "look_up", "response": {"result": result}}} for *_, result in STEPS]
    contents = [
        {"role": "user", "parts": [{"text": TASK}]},
        {"role": "model", "parts": [{"function_call": {"name": "look_up", "args": a}} for _, a, _ in STEPS]},
        {"role": "user", "parts": results},
    ]
    tools = [{"function_declarations": [{**TOOL, "parameters": SCHEMA}]}]
    config = {"system_instruction": SYSTEM, "tools": tools, "max_output_tokens": 500}
    asked = {"model": model, "contents": contents, "config": config}
    chunks = list(sdk.models.generate_content_stream(**asked)) if stream else [sdk.models.generate_content(**asked)]
    parts = [part for chunk in chunks for part in chunk.parts or ()]
    made = [(part.function_call.name, part.function_call.args) for part in parts if part.function_call]
    stop, used = chunks[-1].candidates[0].finish_reason, chunks[-1].usage_metadata
    usage = (used.prompt_token_count, used.candidates_token_count)
    return Seen("".join(part.text or "" for part in parts if not part.thought), made, stop and stop.value, usage)


class ErrorEvent(Exception):
    """The Interactions SDK yields an error event, and leaves it to the agent to raise."""


def ask_interactions(sdk, model, stream):
    steps = [
        {"type": "user_input", "content": [{"type": "text", "text": TASK}]},
        *({"type": "function_call", "id": id, "name": "look_up", "arguments": a} for id, a, _ in STEPS),
        *({"type": "function_result", "call_id": id, "result": result} for id, _, result in STEPS),
    ]
    tools = [{"type": "function", **TOOL, "parameters": SCHEMA}]
    asked = {"model": model, "system_instruction": SYSTEM, "input": steps, "tools": tools}
    reply = sdk.interactions.create(**asked, generation_config={"max_output_tokens": 500}, stream=stream)
    if stream:
        text, made, events = "", [], reply
        for event in events:
            reply = getattr(event, "interaction", reply)
            if event.event_type == "error":
                raise ErrorEvent(event.error.message)
            if event.event_type == "step.start" and event.step.type == "function_call":
                made.append([event.step.name, ""])
            elif event.event_type == "step.delta" and event.delta.type == "text":
                text += event.delta.text
            elif event.event_type == "step.delta" and event.delta.type == "arguments_delta":
                made[-1][1] += event.delta.arguments
        made = [(name, parsed(arguments)) for name, arguments in made]
    else:
        text = reply.output_text or ""
        made = [(step.name, step.arguments) for step in reply.steps if step.type == "function_call"]
    errors = reply.model_dump().get("errors")
    stop = errors[0]["code"] if errors else reply.status
    usage = reply.usage and (reply.usage.total_input_tokens, reply.usage.total_output_tokens)
    return Seen(text, made, None if stop == "in_progress" else stop, usage)


def ask_bedrock(sdk, model, stream):
    uses = [{"toolUse": {"toolUseId": id, "name": "look_up", "input": arguments}} for id, arguments, _ in STEPS]
    results = [{"toolResult": {"toolUseId": id, "content": [{"text": result}]}} for id, _, result in STEPS]
    asked = {
        "modelId": model,
        "system": [{"text": SYSTEM}],
        "messages": [
            {"role": "user", "content": [{"text": TASK}]},
            {"role": "assistant", "content": uses},
            {"role": "user", "content": results},
        ],
        "toolConfig": {"tools": [{"toolSpec": {**TOOL, "inputSchema": {"json": SCHEMA}}}]},
        "inferenceConfig": {"maxTokens": 500},
    }
    text, made, reply = "", [], {}
    if stream:
        for event in sdk.converse_stream(**asked)["stream"]:
            reply |= event.get("messageStop", {}) | event.get("metadata", {})
            delta = event.get("contentBlockDelta", {}).get("delta", {})
            text += delta.get("text", "")
            if "contentBlockStart" in event:
                made.append([event["contentBlockStart"]["start"]["toolUse"]["name"], ""])
            if "toolUse" in delta:
                made[-1][1] += delta["toolUse"]["input"]
        made = [(name, parsed(arguments)) for name, arguments in made]
    else:
        reply = sdk.converse(**asked)
        blocks = reply["output"]["message"]["content"]
        text = "".join(block.get("text", "") for block in blocks)
        made = [(block["toolUse"]["name"], block["toolUse"]["input"]) for block in blocks if "toolUse" in block]
    used = reply.get("usage")
    return Seen(text, made, reply.get("stopReason"), used and (used["inputTokens"], used["outputTokens"]))


def ask_ollama(sdk, model, stream):
    messages = [
        {"role": "system", "content": SYSTEM},
        {"role": "user", "content": TASK},
        {"role": "assistant", "tool_calls": [{"function": {"name": "look_up", "arguments": a}} for _, a, _ in STEPS]},
        *({"role": "tool", "tool_name": "look_up", "content": result} for *_, result in STEPS),
    ]
    tools = [{"type": "function", "function": {**TOOL, "parameters": SCHEMA}}]
    reply = sdk.chat(model, messages, tools=tools, stream=stream, options={"num_predict": 500})
    chunks = list(reply) if stream else [reply]
    calls = [call.function for chunk in chunks for call in chunk.message.tool_calls or ()]
    text, last = "".join(chunk.message.content for chunk in chunks), chunks[-1]
    usage = (last.prompt_eval_count, last.eval_count)
    return Seen(text, [(call.name, call.arguments) for call in calls], last.done_reason, usage)


class Sdk(NamedTuple):
    name: str
    send: object
    stops: dict  # the provider's word for each reason
    model: str = "m"

    @property
    def dialect(self):
        return self.name.removeprefix("vertex-")

    def ask(self, provider, stream):
        return self.send(client(self.name, provider.url), self.model, stream)


def stops(*words):
    return dict(zip(Stop, words, strict=True))


CHAT = stops("stop", "tool_calls", "length", "content_filter")
RESPONSES = stops("completed", "completed", "max_output_tokens", "content_filter")
CLAUDE = stops("end_turn", "tool_use", "max_tokens", "refusal")
GEMINI = stops("STOP", "STOP", "MAX_TOKENS", "SAFETY")
INTERACTIONS = stops("completed", "requires_action", "incomplete", "safety")
PROFILE = "arn:aws:bedrock:us-east-1:123456789012:inference-profile/us.anthropic.claude-v1:0"
SDKS = {
    sdk.name: sdk
    for sdk in (
        Sdk("openai-chat", ask_chat, CHAT),
        Sdk("azure-chat", ask_chat, CHAT),
        Sdk("openai-responses", ask_responses, RESPONSES),
        Sdk("azure-responses", ask_responses, RESPONSES),
        Sdk("anthropic", ask_anthropic, CLAUDE),
        Sdk("vertex-anthropic", ask_anthropic, CLAUDE, "claude@20260101"),
        Sdk("bedrock-anthropic", ask_anthropic, CLAUDE, PROFILE),
        Sdk("gemini", ask_gemini, GEMINI),
        Sdk("vertex-gemini", ask_gemini, GEMINI),
        Sdk("gemini-interactions", ask_interactions, INTERACTIONS),
        Sdk("vertex-gemini-interactions", ask_interactions, INTERACTIONS),
        Sdk("bedrock", ask_bedrock, stops("end_turn", "tool_use", "max_tokens", "content_filtered"), PROFILE),
        Sdk("ollama", ask_ollama, stops("stop", "stop", "length", "stop")),
    )
}
