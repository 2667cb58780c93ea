"""The model that the agent itself calls, as an endpoint that tripup can ask too."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from urllib.parse import parse_qs, urlsplit

import msgspec

from tripup.core.neutral import ModelReply
from tripup.protocols import Dialect, sigv4
from tripup.protocols.providers import KEY_VARIABLES
from tripup.proxy.model_client import Unanswered, post_question, question
from tripup.proxy.upstream import Upstream

# The headers that describe the agent's own request, and not who sends it.
_OF_ONE_REQUEST = re.compile(
    r"content-.*|accept-encoding|host|expect|cookie|user-agent|idempotency-key|trace\w+|x-stainless-.*|anthropic-beta"
)
_KEY_HEADERS = ("x-api-key", "api-key", "x-goog-api-key")
# The tokens that a sign-in gives: Claude's, any JWT such as ChatGPT's, Google's, and GitHub Copilot's.
_LOGIN_TOKEN = re.compile(r"sk-ant-oat.*|eyJ[\w-]+\.[\w-]+\..*|ya29\..*|gh[ou]_.*|tid=.*")
LOOPBACK = ("127.0.0.1", "localhost", "::1")


@dataclass(frozen=True)
class AgentEndpoint:
    """Where one of the agent's model requests went, and the headers that it carried."""

    model: str
    dialect: Dialect
    url: str = field(repr=False)  # whole, since a provider may put the model or the key in it
    headers: Mapping[str, str] = field(repr=False)  # by name in lower case
    stream: bool  # some providers have one URL for a stream, and another for a whole reply

    @property
    def origin(self) -> str:
        """The scheme and host of its URL."""
        url = urlsplit(self.url)
        return f"{url.scheme}://{url.netloc}"

    def uses_an_api_key(self, variables: Mapping[str, str]) -> bool:
        """Whether the agent authenticates by an API key, or needs none.

        A subscription's login is licensed to its own app, so tripup never sends it. A token of unknown kind is taken
        for one.
        """
        authorization = self.headers.get("authorization", "")
        token = authorization.partition(" ")[2].strip()
        if _LOGIN_TOKEN.fullmatch(token) or "chatgpt-account-id" in self.headers:
            return False
        if "oauth" in self.headers.get("anthropic-beta", ""):
            return False
        if not token or token.startswith("sk-") or sigv4.is_signed(authorization):
            return True
        keys = {value for name, value in variables.items() if name in KEY_VARIABLES or name.endswith("_KEY")}
        return token in keys or urlsplit(self.url).hostname in LOOPBACK

    async def ask(self, upstream: Upstream, instructions: str, text: str) -> ModelReply:
        """Sends a system prompt and one user message, and returns the reply. Raises `Unanswered` if none comes."""
        request = question(self.model, instructions, text, self.stream)
        body = msgspec.json.encode(self.dialect.write_request(request)[1])
        if sigv4.is_signed(self.headers.get("authorization", "")):
            headers = self._signed_again(body, upstream.environment)
        else:
            headers = {name: value for name, value in self.headers.items() if not _OF_ONE_REQUEST.fullmatch(name)}
            headers["content-type"] = "application/json"
        return await post_question(upstream, self.dialect, request, self.url, headers, body, self._keys)

    def _signed_again(self, body: bytes, environment: Mapping[str, str]) -> dict[str, str]:
        """Returns the agent's headers with an AWS signature for this body, made now, since AWS refuses an old one."""
        secret = environment.get("AWS_SECRET_ACCESS_KEY")
        if not secret:
            raise Unanswered("AWS_SECRET_ACCESS_KEY is not set, so tripup cannot sign a request")
        now = f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}"
        headers = {name: value for name, value in self.headers.items() if name != "accept-encoding"}
        headers["x-amz-date"] = now
        headers["authorization"] = re.sub(r"/\d{8}/", f"/{now[:8]}/", headers["authorization"], count=1)
        key_id = environment.get("AWS_ACCESS_KEY_ID", "")
        return sigv4.sign_again("POST", self.url, headers, body, key_id, secret, environment.get("AWS_SESSION_TOKEN"))

    @property
    def _keys(self) -> list[str]:
        """The credentials that a provider's error may quote."""
        in_headers = [self.headers.get(name, "").rpartition(" ")[2] for name in ("authorization", *_KEY_HEADERS)]
        return in_headers + parse_qs(urlsplit(self.url).query).get("key", [])
