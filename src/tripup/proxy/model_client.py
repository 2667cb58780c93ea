"""A model that tripup itself asks, named as MODEL, PROVIDER:MODEL or PROVIDER:MODEL@URL."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

import aiohttp

from tripup.core.neutral import Message, ModelReply, ModelRequest, RawResponse, Text
from tripup.core.text import clip
from tripup.errors import TripupError, did_you_mean
from tripup.protocols import DIALECTS, Dialect
from tripup.protocols.providers import BASE_URL_VARIABLES
from tripup.proxy.upstream import Upstream

_OPENAI = ("OPENAI_BASE_URL", "OPENAI_API_KEY")
_AZURE = ("AZURE_OPENAI_ENDPOINT", "AZURE_OPENAI_API_KEY")
_BEDROCK = ("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "AWS_BEARER_TOKEN_BEDROCK")
_VARIABLES = {  # by dialect: those of its URL and of its key
    "openai-chat": _OPENAI,
    "openai-responses": _OPENAI,
    "azure-chat": _AZURE,
    "azure-responses": _AZURE,
    "anthropic": ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY"),
    "gemini": ("GOOGLE_GEMINI_BASE_URL", "GEMINI_API_KEY"),
    "bedrock": _BEDROCK,
    "bedrock-anthropic": _BEDROCK,
    "ollama": ("OLLAMA_HOST", "OLLAMA_API_KEY"),
}
_SHORT_NAMES = {"openai": "openai-chat", "azure": "azure-chat"}
_TIMEOUT = aiohttp.ClientTimeout(total=180, sock_connect=10)


class Unanswered(Exception):
    """The message says why, and may quote the provider."""


@dataclass(frozen=True)
class Endpoint:
    model: str
    dialect: Dialect
    url: str
    key: str = field(repr=False)
    lacks: str = ""  # a variable that must be set before it can be asked

    @classmethod
    def named(cls, spec: str, variables: Mapping[str, str], option: str, own_key: str) -> "Endpoint":
        """A URL given in `spec` gets the key in the variable `own_key`, never a provider's."""
        name, *given = re.split(r"@(?=https?://)", spec.strip(), maxsplit=1)
        provider, colon, model = name.partition(":")
        if not colon:
            model = name
            provider = "anthropic" if name.startswith("claude") else "gemini" if name.startswith("gemini") else "openai"
        dialect = _SHORT_NAMES.get(provider.lower(), provider.lower())
        if dialect not in _VARIABLES or not re.fullmatch(r"\S+", model):
            hint = "" if dialect in _VARIABLES else did_you_mean(provider, [*_SHORT_NAMES, *_VARIABLES])
            raise TripupError(f'{option}: write PROVIDER:MODEL, such as openai:gpt-4.1-mini, not "{name}". {hint}')
        if given:
            if not re.fullmatch(r"https?://[^\s/@?#]+(/[^\s?#]*)?", given[0]):
                raise TripupError(f"{option}: after @ comes a base URL with no key in it. The key goes in {own_key}.")
            return cls(model, DIALECTS[dialect], given[0], variables.get(own_key, ""))
        url_variable, key_variable = _VARIABLES[dialect]
        url, key = variables.get(url_variable, ""), variables.get(own_key) or variables.get(key_variable, "")
        default = BASE_URL_VARIABLES[url_variable] or ""
        lacks = "" if url else url_variable if not default else "" if key or dialect == "ollama" else key_variable
        url = url or default
        return cls(model, DIALECTS[dialect], url if "://" in url else f"http://{url}", key, lacks)

    async def ask(self, upstream: Upstream, instructions: str, text: str) -> ModelReply:
        if self.lacks:
            raise Unanswered(f"{self.lacks} is not set")
        request = ModelRequest(self.model, (Message("system", (Text(instructions),)), Message("user", (Text(text),))))
        path, body = self.dialect.write_request(request)
        try:
            async with upstream.client.post(
                self.url.rstrip("/") + path, json=body, headers=self.dialect.auth_headers(self.key or "none"),
                proxy=upstream.proxy_for(self.url), ssl=upstream.tls_for(self.url), timeout=_TIMEOUT,
                allow_redirects=False,
            ) as answer:  # fmt: skip
                wire = RawResponse(answer.status, (("content-type", answer.content_type),), (await answer.read(),))
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            raise Unanswered(f"it cannot be reached ({self._hidden(str(error)) or 'it timed out'})") from None
        upstream.calls += 1
        reply = self.dialect.read_reply(request, wire)
        if wire.status != 200 or reply.stop is None:
            raise Unanswered(f"it answered {wire.status}: {self._hidden(wire.body.decode(errors='replace'))}")
        return reply

    def _hidden(self, text: str) -> str:
        return clip(text.replace(self.key, "[secret]") if len(self.key) > 4 else text, 200)
