"""Tells a provider's housekeeping, and a model API that has no dialect, from the agent's own tools."""

import re
from collections.abc import Mapping
from enum import Enum, auto
from typing import Any

from tripup.core.calls import Call, Seam
from tripup.core.naming import name_words
from tripup.core.values import json_or_text
from tripup.protocols.loose_json import as_dict, as_dicts


class Housekeeping(Enum):
    """What a request does that serves the agent's model calls, and is no write of the agent's."""

    COMPUTES = auto()  # a result from its input alone
    PREPARES = auto()  # makes or reads something for the model's later use, such as a cache
    CHANGES = auto()  # changes or deletes such a thing


_GOOGLE_PARENT = r"/v1\w*(/projects/[^/]+/locations/[^/]+)?"
_COMPUTES = re.compile(
    r"("
    r"[/:](count[-_]?tokens(:rawPredict)?|computeTokens|input_tokens|tokenize-text|estimate-token-count)|"
    r"[/:](embed(dings?|Content)?|batchEmbedContents|(multimodal|contextualized)embeddings|rerank)|"
    r"/model/[^/]*(embed|rerank)[^/]*/invoke|/models/[^/]*embedding[^/]*:predict|/pipeline/feature-extraction|"
    r"/audio/(transcriptions|translations|speech)|/v1/(speech-to-text|text-to-speech/[^/]+(/stream)?)|"
    r"/speech:recognize|/text:synthesize|/transcriptions:transcribe|"
    r"/guardrail/.+/version/[^/]+/apply|/guardrail-checks/invoke|/contentsafety/(text|image):(analyze|shield|detect)\w*|"
    r":sanitize(UserPrompt|ModelResponse)|(/v1|/v1/chat|/deployments/[^/]+)/moderations"
    r")/?$",
    re.IGNORECASE,
)
_COMPUTES_WITH_A_MODEL = re.compile(r"/v\d/(ocr|classify|(chat/)?classifications|listen|speak)$")
_PREPARES = re.compile(rf"(/responses/compact|^{_GOOGLE_PARENT}/cachedContents)$")
_CACHE = re.compile(rf"^{_GOOGLE_PARENT}/cachedContents/[^/]+$")
# Ordinary services have these paths too, so they count only at a provider.
_COMPUTES_AT_PROVIDER = re.compile(r"/(moderations|images/(generations|edits|variations)|fetchPredictOperation)$")
_PREPARES_AT_PROVIDER = re.compile(
    r"/(conversations|threads|cachedContents|containers|files|files:register|uploads(/[^/]+/(parts|complete))?)$"
)
_KEPT_AT_PROVIDER = re.compile(r"/(conversations|threads|cachedContents|containers|responses|interactions)/[^/]+")
_SEARCH_STORE = re.compile(r"/(vector_stores|fileSearchStores)/")  # filling one may be the very job
_PROVIDER_HOST = re.compile(
    r"//(api\.(openai|anthropic)\.com|generativelanguage\.googleapis\.com|[^/]+\.openai\.azure\.com)(:443)?$"
)
_PROVIDER_SDK = re.compile(r"(Async)?(Azure)?OpenAI/|(Async)?Anthropic\w*/|google-genai-sdk/|Agents/|codex_")

_REALTIME = re.compile(r"(/v1|/openai)/realtime$|BidiGenerate(Content|Music)\w*$")
# These paths belong to a model whatever the body, and change nothing.
_MODEL_PATH = re.compile(
    r"/model/[^/]+/invoke(-with-response-stream)?$|/deployments/[^/]+/completions$|/retrieveAndGenerate(Stream)?$|"
    r"/publishers/[^/]+/models/[^/]+:(predict|(stream)?rawPredict)$",
    re.IGNORECASE,
)
# These start a model's work at the provider, which may have effects there.
_HOSTED_WORK = re.compile(
    r"/threads/(thread_\w+/)?runs$|/agentAliases/[^/]+/sessions/[^/]+/text$|/agents/sessions/[^/]+/events$|"
    r":batchGenerateContent$"
)
_INTERACTIONS = re.compile(rf"^{_GOOGLE_PARENT}/interactions$")
_GENERATE = r"(chat|completions?|complete|generate|generation|infer|inference|predict|invocations)([_-]?stream)?/?$"
_GENERATING_PATH = re.compile(rf"[/:_-]{_GENERATE}", re.IGNORECASE)
# With no noun before the verb: `/reports/generate` may well store a report.
_ONLY_GENERATING_PATH = re.compile(rf"(^|/(api|v\d\w*|fim|text|models/[^/]+))/{_GENERATE}")
_PROMPTS = {"prompt", "messages", "message", "input", "inputs", "input_text", "text_input", "contents", "chat_history"}
_MODEL_NAMES = {"model", "model_id", "model_name", "model_uri"}
_SAMPLING = re.compile(r"max_(new_|output_|completion_)?tokens(_to_sample)?|max_gen_len|(n|num)_predict|top_p")
_OF_A_GENERATION = re.compile(
    r"(input|output|prompt|completion|total)_(tokens|token_count)|finish_reason|generated_text|eval_count|"
    r"tokens_predicted"
)


def is_provider(origin: str, headers: Mapping[str, str]) -> bool:
    """Returns whether a request is bound for a well-known provider, or comes from a provider's SDK."""
    return bool(_PROVIDER_HOST.search(origin) or _PROVIDER_SDK.match(headers.get("user-agent", "")))


def housekeeping_of(method: str, path: str, arguments: Any, at_provider: bool) -> Housekeeping | None:
    """Returns the kind of housekeeping that a request is, or None if it is the agent's own call."""
    if method == "POST":
        names_model = "model" in as_dict(arguments)
        if _COMPUTES.search(path) or (names_model and _COMPUTES_WITH_A_MODEL.search(path)):
            return Housekeeping.COMPUTES
        if at_provider and _COMPUTES_AT_PROVIDER.search(path):
            return Housekeeping.COMPUTES
        if _PREPARES.search(path):
            return Housekeeping.PREPARES
    is_kept = _CACHE.search(path) or (at_provider and _KEPT_AT_PROVIDER.search(path))
    asks_a_model = _HOSTED_WORK.search(path) or "/runs/" in path or "inputs" in as_dict(arguments)
    if asks_a_model or _SEARCH_STORE.search(path):
        return None
    if is_kept:
        return Housekeeping.PREPARES if method == "GET" else Housekeeping.CHANGES
    if method == "POST" and at_provider and _PREPARES_AT_PROVIDER.search(path):
        return Housekeeping.PREPARES
    return None


def is_realtime_model(path: str) -> bool:
    """Returns whether a WebSocket's path is that of OpenAI's Realtime API or of Gemini's Live API."""
    return _REALTIME.search(path) is not None


def surely_generates(method: str, path: str, body: Any) -> bool:
    """Returns whether both the path and the body say that a request only asks a model for a reply."""
    if method != "POST" or _COMPUTES.search(path):
        return False
    if _MODEL_PATH.search(path):
        return True
    has_settings = _names_model(body) or _sets_sampling(body)
    return bool(_ONLY_GENERATING_PATH.search(path)) and _has_prompt(body) and has_settings


def only_serves_a_model(call: Call) -> bool:
    """Returns whether a call that was not taken for a write is housekeeping, or only asks a model."""
    if call.seam is not Seam.HTTP or call.write:
        return False
    method, _, path = call.target.removeprefix("http:").partition(" ")
    return call.aside or housekeeping_of(method, path, call.arguments, at_provider=True) is not None


def looks_like_a_model(call: Call) -> bool:
    """Returns whether a call to an HTTP tool seems to ask a model, in a protocol that has no dialect.

    A prompt is not enough, since many tools take `messages` or a `prompt`.
    """
    method, _, path = call.target.removeprefix("http:").partition(" ")
    body = call.arguments
    if call.seam is not Seam.HTTP or method != "POST" or housekeeping_of(method, path, body, at_provider=False):
        return False
    if surely_generates(method, path, body) or _HOSTED_WORK.search(path):
        return True
    if not _has_prompt(body):
        return False
    if _INTERACTIONS.search(path) and (_names_model(body) or "agent" in as_dict(body)):
        return True
    has_turns = any("role" in turn for turn in as_dicts(as_dict(body).get("messages")))
    asks_like_one = _sets_sampling(body) or (_names_model(body) and bool(has_turns or _GENERATING_PATH.search(path)))
    reply_fields = _field_names(_reply_of(call.result or ""), depth=4) - _field_names(body, depth=4)
    return asks_like_one or any(map(_OF_A_GENERATION.fullmatch, reply_fields))


def _reply_of(text: str) -> Any:
    """Returns a reply as data. That of a stream is its last few events."""
    whole = json_or_text(text)
    if not isinstance(whole, str):
        return whole
    return [json_or_text(line.removeprefix("data:")) for line in text.splitlines()[-10:]]


def _field_names(value: Any, depth: int) -> set[str]:
    """Returns the names of the fields in the first `depth` levels of objects, in snake case."""
    if not depth:
        return set()
    names = set()
    for fields in as_dicts(value) or [as_dict(value)]:
        for name, inner in fields.items():
            names |= {"_".join(name_words(name)), *_field_names(inner, depth - 1)}
    return names


def _has_prompt(body: Any) -> bool:
    return not _PROMPTS.isdisjoint(_field_names(body, depth=1))


def _names_model(body: Any) -> bool:
    return not _MODEL_NAMES.isdisjoint(_field_names(body, depth=1))


def _sets_sampling(body: Any) -> bool:
    return any(map(_SAMPLING.fullmatch, _field_names(body, depth=2)))
