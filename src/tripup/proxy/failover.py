"""Puts the agent's request to an alternate, and gives the reply back in the agent's dialect."""

import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any

import aiohttp
import msgspec
from yarl import URL

from tripup.config.rescue import Alternate, Rescue
from tripup.core.neutral import RawResponse
from tripup.errors import TripupError
from tripup.protocols import DIALECTS
from tripup.protocols.providers import KEY_VARIABLES
from tripup.protocols.translate import translate, translate_reply
from tripup.proxy.exchange import NO_REPLY, UNSENT
from tripup.proxy.model_seam import ModelCodec
from tripup.proxy.relay import TooLarge, read_limited
from tripup.proxy.upstream import Upstream
from tripup.store.recording.secrets import Secrets

_FEATURE_HEADERS = ("anthropic-beta", "anthropic-version", "openai-beta")  # the only ones of the agent's that go on
_REPLY_HEADERS = ("content-type", "retry-after", "retry-after-ms", "x-request-id", "request-id")
_HARMLESS_QUERY = ("alt", "api-version", "beta")
_VERSION = re.compile(r"^/v\d\w*(?=/)")
_OWN_PATH = re.compile(r"/(chat/completions|responses|v1/messages|v\d\w*/models/[^/]+|model/[^/]+/[^/]+|api/chat)/?$")
_AZURE_PATH = re.compile(r"/openai/.*")


def alternate_named(name: str, rescue: Rescue) -> Alternate | None:
    """A name in --models may be a whole provider."""
    alternate = next((alternate for alternate in rescue.alternate if alternate.name == name), None)
    if alternate and not alternate.model:
        raise TripupError(f'--models: the alternate "{name}" needs a `model` in the config, to be compared by it.')
    return alternate


def check_keys(alternates: list[Alternate], variables: Mapping[str, str], secrets: Secrets) -> None:
    """Now, and not when the job has failed."""
    for alternate in alternates:
        if key := variables.get(alternate.key_variable):
            secrets.add(key)
        elif alternate.key:
            raise TripupError(f'the alternate "{alternate.name}" takes its key from {alternate.key}, which is not set.')


@dataclass(frozen=True)
class AlternateProvider:
    """Sends all of a run's model calls to another provider, as `--models` may ask."""

    alternate: Alternate
    variables: Mapping[str, str]
    upstream: Upstream

    def sender(self, codec: ModelCodec) -> Callable[[bool], Awaitable[RawResponse]]:
        """Returns the `forward` of an exchange that goes to the alternate."""

        def forward(untouched: bool) -> Awaitable[RawResponse]:
            return Failover(codec, self.alternate, self.variables).forward(self.upstream)

        return forward


class Failover:
    """One request, made ready for one alternate. Nothing leaves until `forward`."""

    def __init__(self, codec: ModelCodec, alternate: Alternate, variables: Mapping[str, str]) -> None:
        self._codec, self.alternate, self._variables = codec, alternate, variables
        source, (path, body) = codec.dialect, codec.asked
        self.target = DIALECTS[alternate.dialect] if alternate.dialect else source
        self.model = alternate.model or codec.request.model
        self.losses: list[str] = []
        self._body: dict[str, Any]
        if self.target is source:
            path, self._body = source.with_model(path, body, self.model) if alternate.model else (path, body)
            if source.read_request(path, body).previous_id:
                self.losses = ["the earlier conversation, which the first provider holds"]
            self.url = _same_place(alternate.url, path, source.name)
        else:
            path, self._body, self.losses = translate(source.read_request(path, body), source, self.target, self.model)
            self.url = _joined(alternate.url, path)

    def describe(self) -> str:
        alternate, source = self.alternate, self._codec.dialect
        how = "as it is" if self.target is source else f"translated from {source.name} to {self.target.name}"
        variable = alternate.key_variable
        key = f"with the key in {variable}" if self._variables.get(variable) else f"with no key ({variable} is not set)"
        return f'"{alternate.name}": {self.model} at {self.url.partition("?")[0]}, {how}, {key}'

    async def forward(self, upstream: Upstream) -> RawResponse:
        reader = self._codec.relay.reader if self.target is self._codec.dialect else None  # translation needs it whole
        url, source = URL(self.url, encoded=True), self._codec.dialect
        keys = Secrets({name: self._variables.get(name, "") for name in KEY_VARIABLES})  # a prompt may quote one
        upstream.calls += 1
        try:
            async with upstream.client.post(
                url,
                headers=self._headers(),
                data=keys.hide_bytes(msgspec.json.encode(self._body)),
                allow_redirects=False,
                proxy=upstream.proxy_for(str(url.origin())),
                ssl=upstream.tls_for(url.scheme),
            ) as reply:
                headers = tuple((name, reply.headers[name]) for name in _REPLY_HEADERS if name in reply.headers)
                reading = reader(reply, headers) if reader else read_limited(reply.content, reply.content_length)
                content = await reading
        except (aiohttp.ClientError, OSError, TimeoutError, TooLarge, ValueError) as error:
            return UNSENT if isinstance(error, aiohttp.ClientConnectorError) else NO_REPLY
        if 300 <= reply.status < 400:  # passed on, it would lead the agent and its own key where nobody approved
            return NO_REPLY
        wire = RawResponse(reply.status, headers, (content,), self._codec.request.stream and reply.status == 200)
        return wire if self.target is source else translate_reply(self._codec.request, source, self.target, wire)

    def _headers(self) -> dict[str, str]:
        key = self._variables.get(self.alternate.key_variable, "").strip()
        own = self.target.auth_headers(key)
        headers = {name: value for name, value in own.items() if key or name in _FEATURE_HEADERS}
        if self.target is self._codec.dialect:
            asked = self._codec.relay.headers
            headers |= {name: asked[name] for name in _FEATURE_HEADERS if name in asked}
        return headers | {"content-type": "application/json", "accept-encoding": "identity", "user-agent": "tripup"}


def _joined(base: str, path: str) -> str:
    """People give a base URL with or without its version."""
    base, version = base.rstrip("/"), _VERSION.match(path)
    if version and re.search(r"/v\d\w*$", URL(base).path):
        return base + path[version.end() :]
    return base + ("/v1" if URL(base).path == "/" and path.startswith(("/chat/", "/responses")) else "") + path


def _same_place(base: str, agents_path: str, dialect: str) -> str:
    """The agent's own path at another base, without any key in its query."""
    path, _, query = agents_path.partition("?")
    kept = "&".join(pair for pair in query.split("&") if pair.partition("=")[0] in _HARMLESS_QUERY)
    own = (_AZURE_PATH if dialect.startswith("azure") else _OWN_PATH).search(path)
    return _joined(base, own[0] if own else path) + (f"?{kept}" if kept else "")
