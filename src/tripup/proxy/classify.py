"""Tells which calls are reads, and which are no part of the agent's job. It goes by path and body, not by host."""

import re
from dataclasses import dataclass, field
from typing import Any

from tripup.core.calls import Call
from tripup.core.naming import name_words, sounds_like_read
from tripup.core.statements import graphql_effect, sql_effect
from tripup.core.targets import fits_any
from tripup.core.values import leaves
from tripup.protocols.loose_json import as_dict

_READING_PATH = re.compile(
    r"[/:.]("
    r"_?m?search|search[-_]?(?!es\b|alert|index|subscription|job)[a-z]\w*|_count|embed(dings?|Content)?|"
    r"batchEmbedContents|rerank|"
    r"count_?tokens|input_tokens|(de)?tokenize|retrieve|lookup|geocode|batchGet|scroll|scrape"
    r")/?$|(v1|deployments/[^/]+)/(completions|moderations)$|^/api/show$|/model/[^/]+/invoke(-with-response-stream)?$",
    re.IGNORECASE,
)
_MAYBE_A_MODEL = re.compile(r"^/api/generate$|^/v1\w*/interactions$")
_LOGIN_PATH = re.compile(r"/(log[-_]?in|sign[-_]?in|authenticate)/?$", re.IGNORECASE)
_RUNS_ANYTHING = re.compile(r"http:POST .*[/:](exec|execute|run|commands?|shell|invoke|call|rpc)/?", re.IGNORECASE)
_QUERY_PATH = re.compile(r"[/:]query/?$")
_CHANGING_STATEMENT = re.compile(
    r"\b(insert|update|delete|drop|create|alter|truncate|merge|replace|upsert|grant|call|exec|mutation)\b", re.I
)
_READING_VERBS = {"get", "list", "search", "read", "describe", "query", "scan"}
_CHANGING_VERBS = {"add", "create", "update", "delete", "remove", "set", "mark", "save", "start", "and", "or", "to"}
_ANSWER_TOOL = r"final_(answer|result|output|response)\w*|set_model_response|structured_output"
_FRAMEWORK_TOOL = re.compile(
    rf"{_ANSWER_TOOL}|(transfer|hand_?off|delegate)(_\w+)?_to_\w+|hand_?off|"
    r"ask_question_to_coworker|exit_loop|(read|write)_todos",
    re.IGNORECASE,
)
_NOT_A_HAND_OFF = re.compile(r"money|fund|account|bank|wallet|saving|cash|balance|card|payee|recipient", re.I)
_TELEMETRY_PATH = re.compile(
    r"/v1/(traces|metrics|logs)(/ingest)?$|/runs/(batch|multipart)$|/api/public/(ingestion|otel/.*)$|"
    r"/api/\d+/(envelope|store)/?$|/api/v2/(llmobs|spans)\b|/v0\.[45]/traces$|/i/v0/e/?$|/tracing/(ephemeral/)?batches"
)
_HOUSEKEEPING_PATH = re.compile(r"\.tiktoken$|model_prices_and_context_window\.json$|^/pypi/[^/]+/json$")
_TOKEN_PATH = re.compile(r"(auth2?|connect)(/.*)?/(access_)?token/?$|^/token/?$|:generate(Access|Id)Token$", re.I)
_GRANT = re.compile(r"\w+_(credentials?|code|token)|password|urn:.+|https?:.+")


@dataclass(frozen=True)
class Policy:
    """What the config and the baseline say about calls."""

    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    undo: dict[str, str] = field(default_factory=dict)
    model: str = ""  # asked in place of whichever the agent names
    origins: frozenset[str] | None = None  # of the tools that the baseline called
    refuses_uncontained: bool = False  # what tripup cannot contain is refused, and not let through

    def name_of(self, origin: str) -> str:
        """Returns the origin as a recording names it, marked if the baseline never called it.

        Loopback ports are left out of a match, so a fallback on another port would pass for the same service.
        """
        if self.origins is None or origin in self.origins:
            return origin
        return f"{origin} (not in the baseline)"

    def declares_write(self, *targets: str) -> bool:
        """Returns whether the config lists one of a call's targets under `writes`."""
        return fits_any(self.writes, *targets)

    def is_write(self, known_read: bool, *targets: str) -> bool:
        """Returns whether a call counts as a write. It does unless it is known or declared to be a read."""
        return self.declares_write(*targets) or not (known_read or fits_any(self.reads, *targets))

    def is_likely_read(self, call: Call) -> bool:
        """Returns whether a tool that is named like a read made this write, to a path that says nothing of its own."""
        if not (call.write and sounds_like_read(call.tool) and _RUNS_ANYTHING.fullmatch(call.target)):
            return False
        return not self.declares_write(call.target, f"tool:{call.tool}")

    def reads_tool(self, name: str) -> bool:
        """Returns whether a function tool is a declared read, or is one of a framework's own."""
        is_frameworks = _FRAMEWORK_TOOL.fullmatch(name) is not None and not _NOT_A_HAND_OFF.search(name)
        return not self.is_write(is_frameworks, f"tool:{name}")


def is_for_the_answer(tool: str) -> bool:
    """Returns whether this is a tool by which a framework takes the model's final answer."""
    return re.fullmatch(_ANSWER_TOOL, tool, re.IGNORECASE) is not None


def _is_graphql_query(body: Any) -> bool:
    if isinstance(body, list):
        return bool(body) and all(map(_is_graphql_query, body))
    query = as_dict(body).get("query")
    return isinstance(query, str) and graphql_effect(query) == "reads"


def _may_change(text: str) -> bool:
    """Returns whether a query may write. One in a language that tripup has no parser for is judged by its words."""
    effect = sql_effect(text) or graphql_effect(text)
    if effect:
        return effect == "writes"
    return bool(_CHANGING_STATEMENT.search(text))


def _names_a_read(operation: str) -> bool:
    """Returns True for `orders.get` or `eth_getBalance`, and False for `list.subscribe` or `mark_read`."""
    words = set(name_words(re.split("[./]", operation)[-1]))
    return bool(words & _READING_VERBS) and not words & _CHANGING_VERBS


def is_known_read(method: str, path: str, body: Any, operation: str = "") -> bool:
    """Returns whether a request surely changes nothing. `operation` is what an RPC protocol puts in a header."""
    if method in ("GET", "HEAD", "OPTIONS"):
        return True
    if method not in ("POST", "QUERY"):
        return False
    fields = as_dict(body)
    if _QUERY_PATH.search(path):
        texts = [str(part) for leaf in leaves(body) for part in leaf]
        return not any("persistedQuery" in text or _may_change(text) for text in texts)
    if _MAYBE_A_MODEL.search(path):
        return "model" in fields
    if _LOGIN_PATH.search(path) or (re.search(r"/(sessions?|auth)/?$", path) and "password" in fields):
        return True  # logging in twice does no harm
    if "jsonrpc" in fields:
        operation = str(fields.get("method"))
    return bool(_READING_PATH.search(path)) or _names_a_read(operation) or _is_graphql_query(body)


def is_token_exchange(method: str, path: str, body: Any) -> bool:
    """Returns whether a request asks for an access token."""
    grant = str(as_dict(body).get("grant_type", ""))
    return method == "POST" and bool(_GRANT.fullmatch(grant) or _TOKEN_PATH.search(path))


def is_telemetry(method: str, path: str, body: Any) -> bool:
    """Returns whether a request sends traces, metrics or analytics."""
    analytics = isinstance(body, dict) and "batch" in body and ("api_key" in body or "writeKey" in body)
    return method in ("POST", "PATCH") and (analytics or bool(_TELEMETRY_PATH.search(path)))


def is_housekeeping(method: str, path: str) -> bool:
    """Returns whether a framework is fetching something for itself: a tokenizer, a price list, its newest version."""
    return method == "GET" and bool(_HOUSEKEEPING_PATH.search(path))
