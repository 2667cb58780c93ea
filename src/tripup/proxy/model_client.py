"""A model that tripup itself asks, named as MODEL, PROVIDER:MODEL or PROVIDER:MODEL@URL."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

import aiohttp
import msgspec

from tripup.core.neutral import Message, ModelReply, ModelRequest, RawResponse, Text
from tripup.core.text import clip
from tripup.errors import TripupError, did_you_mean
from tripup.protocols import DIALECTS, Dialect
from tripup.protocols.providers import BASE_URL_VARIABLES
from tripup.proxy.upstream import Counted, Upstream

_OPENAI = ("OPENAI_BASE_URL", "OPENAI_API_KEY")
_AZURE = ("AZURE_OPENAI_ENDPOINT", "AZURE_OPENAI_API_KEY")
_GEMINI = ("GOOGLE_GEMINI_BASE_URL", "GEMINI_API_KEY")
_BEDROCK = ("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "AWS_BEARER_TOKEN_BEDROCK")
_VARIABLES = {  # by dialect: those of its URL and of its key
    "openai-chat": _OPENAI,
    "openai-responses": _OPENAI,
    "azure-chat": _AZURE,
    "azure-responses": _AZURE,
    "anthropic": ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY"),
    "gemini": _GEMINI,
    "gemini-interactions": _GEMINI,
    "bedrock": _BEDROCK,
    "bedrock-anthropic": _BEDROCK,
    "ollama": ("OLLAMA_HOST", "OLLAMA_API_KEY"),
}
_SHORT_NAMES = {"openai": "openai-chat", "azure": "azure-chat"}
_TIMEOUT = aiohttp.ClientTimeout(total=180, sock_connect=30)
_REFUSALS = (400, 413, 422)
_SHORTEST_KEY = 5  # characters; a shorter one is a placeholder, and hiding it would garble the text
_LONGEST_QUOTE = 200  # characters


class Unanswered(Exception):
    """The model gave no usable reply. The message says why, and may quote the provider."""

    def __init__(self, message: str, is_refusal: bool = False) -> None:
        super().__init__(message)
        self.is_refusal = is_refusal  # the provider would refuse the same request again


@dataclass(frozen=True)
class Endpoint:
    """A model at a provider's address, with the key to ask it."""

    model: str
    dialect: Dialect
    url: str
    key: str = field(repr=False)
    lacks: str = ""  # a variable that must be set before it can be asked

    @classmethod
    def named(cls, spec: str, variables: Mapping[str, str], option: str, own_key: str) -> "Endpoint":
        """Returns the endpoint that `spec` names, or raises a `TripupError` that starts with `option`.

        A URL given in `spec` gets the key in the variable `own_key`, never a provider's.
        """
        name, *given_url = re.split(r"@(?=https?://)", spec.strip(), maxsplit=1)
        dialect, model = _dialect_and_model(name, option)
        if given_url:
            if not re.fullmatch(r"https?://[^\s/@?#]+(/[^\s?#]*)?", given_url[0]):
                raise TripupError(f"{option}: after @ comes a base URL with no key in it. The key goes in {own_key}.")
            return cls(model, DIALECTS[dialect], given_url[0], variables.get(own_key, ""))

        url_variable, key_variable = _VARIABLES[dialect]
        url = variables.get(url_variable, "")
        key = variables.get(own_key) or variables.get(key_variable, "")
        lacks = ""
        if not url:
            url = BASE_URL_VARIABLES[url_variable] or ""
            if not url:
                lacks = url_variable
            elif not key and dialect != "ollama":
                lacks = key_variable
        if "://" not in url:
            url = f"http://{url}"
        return cls(model, DIALECTS[dialect], url, key, lacks)

    async def ask(self, upstream: Upstream, instructions: str, text: str) -> ModelReply:
        """Sends a system prompt and one user message, and returns the reply. Raises `Unanswered` if none comes."""
        if self.lacks:
            raise Unanswered(f"{self.lacks} is not set")
        request = question(self.model, instructions, text)
        path, body = self.dialect.write_request(request)
        headers = self.dialect.auth_headers(self.key or "none") | {"content-type": "application/json"}
        url = self.url.rstrip("/") + path
        return await post_question(upstream, self.dialect, request, url, headers, msgspec.json.encode(body), [self.key])


def question(model: str, instructions: str, text: str, stream: bool = False) -> ModelRequest:
    """Returns the request that holds a system prompt and one user message."""
    messages = (Message("system", (Text(instructions),)), Message("user", (Text(text),)))
    return ModelRequest(model, messages, stream=stream)


async def post_question(
    upstream: Upstream,
    dialect: Dialect,
    request: ModelRequest,
    url: str,
    headers: Mapping[str, str],
    body: bytes,
    keys: list[str],
) -> ModelReply:
    """Sends a request of tripup's own, and returns the reply. Raises `Unanswered`, with the `keys` hidden."""

    async def post() -> RawResponse:
        async with upstream.send(
            "POST", url, encoded=True, counted=Counted.WHEN_ANSWERED, data=body, headers=headers, timeout=_TIMEOUT
        ) as answer:
            reply_headers = tuple((name.lower(), value) for name, value in answer.headers.items())
            return RawResponse(answer.status, reply_headers, (await answer.read(),), request.stream)

    try:
        response = await upstream.throttles.of(url).send(post, dialect)
    except (aiohttp.ClientError, TimeoutError, ValueError) as error:
        raise Unanswered(f"it cannot be reached ({_quoted(str(error), keys) or 'it timed out'})") from None
    reply = dialect.read_reply(request, response)
    if response.status != 200 or reply.stop is None:
        message = f"it answered {response.status}: {_quoted(response.body.decode(errors='replace'), keys)}"
        raise Unanswered(message, is_refusal=response.status in _REFUSALS)
    return reply


def _quoted(text: str, keys: list[str]) -> str:
    """Returns the start of the text, with the keys hidden."""
    for key in keys:
        if len(key) >= _SHORTEST_KEY:
            text = text.replace(key, "[secret]")
    return clip(text, _LONGEST_QUOTE)


def _dialect_and_model(name: str, option: str) -> tuple[str, str]:
    """Reads MODEL or PROVIDER:MODEL."""
    provider, colon, model = name.partition(":")
    if not colon:
        provider = _likely_provider(name)
        model = name
    dialect = _SHORT_NAMES.get(provider.lower(), provider.lower())
    if dialect in _VARIABLES and re.fullmatch(r"\S+", model):
        return dialect, model
    hint = ""
    if dialect not in _VARIABLES:
        hint = did_you_mean(provider, [*_SHORT_NAMES, *_VARIABLES])
    raise TripupError(f'{option}: write PROVIDER:MODEL, such as openai:gpt-4.1-mini, not "{name}". {hint}')


def _likely_provider(model: str) -> str:
    if model.startswith("claude"):
        return "anthropic"
    if model.startswith("gemini"):
        return "gemini"
    return "openai"
