"""Traffic beyond text and functions, in the shapes that providers and compatible servers document."""

import json

from tripup.core.neutral import RawResponse
from tripup.protocols import sse

IMAGE = "data:image/png;base64,AAAA"
SCHEMA = {"type": "object", "properties": {"n": {"anyOf": [{"type": "array", "items": {"minimum": 1}}]}}}

REQUESTS = {
    "openai-chat": {
        "messages": [
            {"role": "user", "name": "ann", "content": [{"type": "image_url", "image_url": {"url": IMAGE}}]},
            {"role": "assistant", "reasoning_content": "hm", "tool_calls": [{"id": "", "function": {"name": "f"}}]},
            {"role": "tool", "tool_call_id": "", "content": [{"type": "text", "text": "found"}]},
        ],
        "response_format": {"type": "json_schema", "json_schema": {"name": "n", "schema": SCHEMA, "strict": True}},
        "tool_choice": {"type": "function", "function": {"name": "look_up"}},
        "stop": "END",
    },
    "openai-responses": {
        "input": [
            {"role": "developer", "content": [{"type": "input_text", "text": "Be brief."}]},
            {"type": "reasoning", "id": "rs_1", "summary": []},
            {"type": "item_reference", "id": "x"},
            {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"},
            {"type": "function_call_output", "call_id": "c", "output": [{"type": "input_image", "image_url": IMAGE}]},
        ],
        "tools": [{"type": "mcp", "server_label": "bank", "headers": {"key": "secret"}}, {"type": "web_search"}],
        "text": {"format": {"type": "json_schema", "name": "n", "schema": SCHEMA}, "verbosity": "low"},
        "conversation": {"id": "conv_1"},
    },
    "anthropic": {
        "system": [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}],
        "mcp_servers": [{"name": "bank", "authorization_token": "secret"}],
        "output_config": {"format": {"type": "json_schema", "schema": SCHEMA}, "effort": "low"},
        "tool_choice": {"type": "tool", "name": "look_up", "disable_parallel_tool_use": True},
        "stop_sequences": ["END"],
    },
    "gemini-interactions": {
        "generation_config": {
            "stop_sequences": ["END"],
            "tool_choice": {"allowed_tools": {"mode": "any", "tools": ["look_up"]}},
        },
        "response_format": {"type": "text", "mime_type": "application/json", "schema": {"type": "object"}},
        "previous_interaction_id": "v1_1",
    },
    "gemini": {
        "generationConfig": {
            "responseMimeType": "application/json",
            "responseSchema": {"type": "ARRAY", "minItems": "1", "items": {"type": "STRING", "nullable": True}},
            "stopSequences": ["END"],
        },
        "toolConfig": {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": ["look_up"]}},
    },
    "ollama": {"format": SCHEMA, "options": {"num_ctx": 4096, "stop": ["END"]}, "think": True},
}


def stream(*events):
    return RawResponse(200, (), tuple(sse.frame(json.dumps(event)) for event in events), streamed=True)


def chat_stream(*deltas):
    return stream(
        {"id": "", "choices": [], "prompt_filter_results": []},  # Azure opens with this
        *({"id": "c", "choices": [{"index": 0, "delta": delta}]} for delta in deltas),
        {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]},
    )


_THINKING = {
    "openai-chat": {
        "choices": [{"message": {"reasoning_content": "hm", "content": "Hi"}, "finish_reason": "stop"}],
    },
    "openai-responses": {
        "status": "completed",
        "output": [
            {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "hm"},
            {
                "type": "web_search_call",
                "id": "ws_1",
                "status": "completed",
                "action": {"type": "search", "query": "q"},
            },
            {"type": "message", "id": "msg_1", "role": "assistant", "content": [{"type": "output_text", "text": "Hi"}]},
        ],
    },
    "anthropic": {
        "stop_reason": "end_turn",
        "content": [
            {"type": "thinking", "thinking": "hm", "signature": "c2ln"},
            {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "q"}},
            {"type": "text", "text": "Hi"},
        ],
    },
    "gemini": {
        "candidates": [
            {
                "content": {"parts": [{"text": "hm", "thought": True}, {"text": "Hi", "thoughtSignature": "c2ln"}]},
                "finishReason": "STOP",
            }
        ]
    },
    "gemini-interactions": {
        "status": "completed",
        "steps": [
            {"type": "thought", "signature": "c2ln", "summary": [{"type": "text", "text": "hm"}]},
            {"type": "google_search_call", "id": "s1", "arguments": {"queries": ["q"]}},
            {"type": "model_output", "content": [{"type": "text", "text": "Hi"}]},
        ],
    },
    "bedrock": {
        "stopReason": "end_turn",
        "output": {
            "message": {
                "content": [{"reasoningContent": {"reasoningText": {"text": "hm", "signature": "s"}}}, {"text": "Hi"}]
            }
        },
    },
    "ollama": {"message": {"thinking": "hm", "content": "Hi"}, "done": True},
}
MISTRAL = chat_stream(
    {"content": ""},
    {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]}]},
    {"content": "H"},
    {"content": "i"},
)


def replies(protocol):
    """Replies in which the model thinks "hm" and says "Hi"."""
    plain = RawResponse(200, (), (json.dumps(_THINKING[protocol]).encode(),))
    return [plain, MISTRAL] if protocol == "openai-chat" else [plain]
