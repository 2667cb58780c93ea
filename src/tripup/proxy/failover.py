"""Sends the agent's request to an alternate provider, and gives the reply back in the agent's dialect."""

import re
from collections.abc import Awaitable, Mapping
from dataclasses import dataclass

import msgspec
from yarl import URL

from tripup.config.rescue import Alternate, Rescue
from tripup.core.neutral import RawResponse
from tripup.errors import TripupError
from tripup.protocols import DIALECTS
from tripup.protocols.providers import KEY_VARIABLES
from tripup.protocols.translate import translate, translate_reply
from tripup.proxy.exchange import NO_REPLY, Forward
from tripup.proxy.model_codec import ModelCodec
from tripup.proxy.relay import SEND_ERRORS, no_reply_after, read_limited
from tripup.proxy.upstream import Upstream
from tripup.store.recording.secrets import Secrets

_FEATURE_HEADERS = ("anthropic-beta", "anthropic-version", "openai-beta")  # the only ones of the agent's that go on
_REPLY_HEADERS = ("content-type", "retry-after", "retry-after-ms", "x-request-id", "request-id")
_HARMLESS_QUERY = ("alt", "api-version", "beta")
_VERSION = re.compile(r"^/v\d\w*(?=/)")
_API_PATH = re.compile(r"/(chat/completions|responses|v1/messages|v\d\w*/models/[^/]+|model/[^/]+/[^/]+|api/chat)/?$")
_AZURE_PATH = re.compile(r"/openai/.*")


def alternate_named(name: str, rescue: Rescue) -> Alternate | None:
    """Returns the alternate provider that a name in `--models` stands for, or None if it is a plain model."""
    alternate = next((alternate for alternate in rescue.alternate if alternate.name == name), None)
    if alternate and not alternate.model:
        raise TripupError(f'--models: the alternate "{name}" needs a `model` in the config, to be compared by it.')
    return alternate


def check_keys(alternates: list[Alternate], variables: Mapping[str, str], secrets: Secrets) -> None:
    """Checks before a job starts that each alternate's key is set, and adds the keys to the secrets."""
    for alternate in alternates:
        key = variables.get(alternate.key_variable)
        if key:
            secrets.add(key)
        elif alternate.key:
            raise TripupError(f'the alternate "{alternate.name}" takes its key from {alternate.key}, which is not set.')


@dataclass(frozen=True)
class AlternateProvider:
    """Sends all of a run's model calls to another provider, as `--models` may ask."""

    alternate: Alternate
    variables: Mapping[str, str]
    upstream: Upstream

    def sender(self, codec: ModelCodec) -> Forward:
        """Returns the `forward` of an exchange that goes to the alternate."""

        def forward(may_stream: bool) -> Awaitable[RawResponse]:
            return Failover(codec, self.alternate, self.variables).forward(self.upstream)

        return forward


class Failover:
    """One request, made ready for one alternate. Nothing leaves until `forward`."""

    def __init__(self, codec: ModelCodec, alternate: Alternate, variables: Mapping[str, str]) -> None:
        self._codec = codec
        self._variables = variables
        self.alternate = alternate
        source = codec.dialect
        self.target = DIALECTS[alternate.dialect] if alternate.dialect else source
        self.model = alternate.model or codec.request.model
        self.losses: list[str] = []  # what the alternate will not be given

        path, body = codec.portable
        request = source.read_request(path, body)
        if self._is_translated:
            path, body, self.losses = translate(request, source, self.target, self.model)
            self.url = _joined(alternate.url, path)
        else:
            if alternate.model:
                path, body = source.with_model(path, body, self.model)
            if request.previous_id:
                self.losses = ["the earlier conversation, which the first provider holds"]
            self.url = _same_path_at(alternate.url, path, source.name)
        self._body = body

    @property
    def _is_translated(self) -> bool:
        return self.target is not self._codec.dialect

    def describe(self) -> str:
        """Says what would be sent where, and with which key, for the person who approves it."""
        how = "as it is"
        if self._is_translated:
            how = f"translated from {self._codec.dialect.name} to {self.target.name}"
        variable = self.alternate.key_variable
        key = f"with the key in {variable}" if self._variables.get(variable) else f"with no key ({variable} is not set)"
        return f'"{self.alternate.name}": {self.model} at {self.url.partition("?")[0]}, {how}, {key}'

    async def forward(self, upstream: Upstream) -> RawResponse:
        """Sends the request to the alternate, and returns the reply in the agent's dialect."""
        request = self._codec.request
        reader = self._codec.relay.reader
        keys = Secrets({name: self._variables.get(name, "") for name in KEY_VARIABLES})  # a prompt may quote one
        try:
            body = keys.hide_bytes(msgspec.json.encode(self._body))
            async with upstream.send("POST", self.url, encoded=True, headers=self._headers(), data=body) as reply:
                headers = tuple((name, reply.headers[name]) for name in _REPLY_HEADERS if name in reply.headers)
                if reader and not self._is_translated:  # a translation needs the reply whole
                    content = await reader(reply, headers)
                else:
                    content = await read_limited(reply.content, reply.content_length)
        except SEND_ERRORS as error:
            return no_reply_after(error)
        if 300 <= reply.status < 400:  # passed on, it would lead the agent and its own key where nobody approved
            return NO_REPLY
        response = RawResponse(reply.status, headers, (content,), request.stream and reply.status == 200)
        if self._is_translated:
            return translate_reply(request, self._codec.dialect, self.target, response)
        return response

    def _headers(self) -> dict[str, str]:
        key = self._variables.get(self.alternate.key_variable, "").strip()
        own = self.target.auth_headers(key)
        headers = {name: value for name, value in own.items() if key or name in _FEATURE_HEADERS}
        if not self._is_translated:
            agents = self._codec.relay.headers
            headers |= {name: agents[name] for name in _FEATURE_HEADERS if name in agents}
        return headers | {"content-type": "application/json", "accept-encoding": "identity", "user-agent": "tripup"}


def _joined(base: str, path: str) -> str:
    """Joins a path to a base URL, which people give with or without its version."""
    base = base.rstrip("/")
    version = _VERSION.match(path)
    if version and re.search(r"/v\d\w*$", URL(base).path):
        return base + path[version.end() :]
    if URL(base).path == "/" and path.startswith(("/chat/", "/responses")):
        return f"{base}/v1{path}"
    return base + path


def _same_path_at(base: str, agents_path: str, dialect: str) -> str:
    """Returns the agent's own path at another base URL, without any key in its query."""
    path, _, query = agents_path.partition("?")
    pattern = _AZURE_PATH if dialect.startswith("azure") else _API_PATH
    api_path = pattern.search(path)
    if api_path:
        path = api_path[0]
    url = _joined(base, path)
    kept_query = "&".join(pair for pair in query.split("&") if pair.partition("=")[0] in _HARMLESS_QUERY)
    if kept_query:
        return f"{url}?{kept_query}"
    return url
