"""Sends the agent's request to another provider or model, and gives the reply back in the agent's dialect."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import msgspec

from tripup.config.rescue import Alternate, Rescue
from tripup.core.neutral import RawResponse
from tripup.errors import TripupError
from tripup.protocols.loose_json import Json, as_dict, loads
from tripup.protocols.providers import KEY_VARIABLES
from tripup.protocols.target import Target, WireRequest
from tripup.protocols.target_urls import url_at
from tripup.protocols.translate import refusal_in, translate_reply
from tripup.proxy.exchange import NO_REPLY, Forward
from tripup.proxy.model_codec import ModelCodec
from tripup.proxy.relay import SEND_ERRORS, no_reply_after, read_limited
from tripup.proxy.upstream import Upstream
from tripup.store.recording.secrets import Secrets

_FEATURE_HEADERS = ("anthropic-beta", "anthropic-version", "openai-beta")  # the only ones of the agent's that go on
_REPLY_HEADERS = ("content-type", "retry-after", "retry-after-ms", "x-request-id", "request-id")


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


def with_other_model(forward: Forward, codec: ModelCodec, agents_body: Json, model: str) -> Forward:
    """Returns a `forward` that fits the request to another model of the agent's own provider, as `--models` may ask."""
    relay = codec.relay
    dialect = codec.dialect
    own_model = dialect.read_request(relay.path, agents_body).model
    if model == own_model:
        return forward

    async def fit_and_forward(may_stream: bool) -> RawResponse:
        target = Target(model=model)
        asked = WireRequest(dialect, *dialect.with_model(relay.path, as_dict(loads(relay.content)), own_model))
        while True:
            sent = target.fit(asked).request
            relay.replace_body(msgspec.json.encode(sent.body))
            if sent.dialect is not dialect:  # from Chat to Responses
                base = relay.path.partition("/chat/completions")[0]
                relay.replace_path(url_at(base, sent.path, sent.dialect.name))
            response = await forward(False)  # a refusal that can be mended must not reach the agent
            if not target.learn(asked, sent, refusal_in(response, sent.dialect)):
                break
        if sent.dialect is not dialect:
            return translate_reply(codec.request, dialect, sent.dialect, response)
        return response

    return fit_and_forward


@dataclass(frozen=True)
class AlternateProvider:
    """Sends all of a run's model calls to another provider, as `--models` may ask."""

    alternate: Alternate
    variables: Mapping[str, str]
    upstream: Upstream

    @cached_property
    def _target(self) -> Target:
        return Target(self.alternate.dialect, self.alternate.model)

    def sender(self, codec: ModelCodec) -> Forward:
        """Returns the `forward` of an exchange that goes to the alternate."""

        async def forward(may_stream: bool) -> RawResponse:
            while True:
                failover = Failover(codec, self.alternate, self.variables, self._target)
                response = await failover.forward(self.upstream)
                if not failover.learn_from_refusal():
                    return response

        return forward


class Failover:
    """One request, made ready for one alternate. Nothing leaves until `forward`."""

    def __init__(self, codec: ModelCodec, alternate: Alternate, variables: Mapping[str, str], target: Target) -> None:
        """`target` is shared by the calls to this alternate, so that one refusal mends them all."""
        self._codec = codec
        self._variables = variables
        self._target = target
        self._asked = WireRequest(codec.dialect, *codec.portable)
        self._refusal = ""  # of the latest try
        self.alternate = alternate
        self.model = alternate.model or codec.request.model
        self._sent, self.losses = target.fit(self._asked)
        self._dialect = self._sent.dialect
        self.url = url_at(alternate.url, self._sent.path, self._dialect.name)

    def learn_from_refusal(self) -> bool:
        """Returns whether the alternate refused the request for a reason that a new `Failover` would mend."""
        return self._target.learn(self._asked, self._sent, self._refusal)

    @property
    def _is_translated(self) -> bool:
        return self._dialect is not self._codec.dialect

    def describe(self) -> str:
        """Says what would be sent where, and with which key, for the person who approves it."""
        how = "in the agent's dialect"
        if self._is_translated:
            how = f"translated from {self._codec.dialect.name} to {self._dialect.name}"
        variable = self.alternate.key_variable
        key = f"with the key in {variable}" if self._variables.get(variable) else f"with no key ({variable} is not set)"
        return f'"{self.alternate.name}": {self.model} at {self.url.partition("?")[0]}, {how}, {key}'

    async def forward(self, upstream: Upstream) -> RawResponse:
        """Sends the request to the alternate, and returns the reply in the agent's dialect."""
        request = self._codec.request
        reader = self._codec.relay.reader
        self._refusal = ""
        keys = Secrets({name: self._variables.get(name, "") for name in KEY_VARIABLES})  # a prompt may quote one
        try:
            body = keys.hide_bytes(msgspec.json.encode(self._sent.body))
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
        self._refusal = refusal_in(response, self._dialect)
        if self._is_translated:
            return translate_reply(request, self._codec.dialect, self._dialect, response)
        return response

    def _headers(self) -> dict[str, str]:
        key = self._variables.get(self.alternate.key_variable, "").strip()
        own = self._dialect.auth_headers(key)
        headers = {name: value for name, value in own.items() if key or name in _FEATURE_HEADERS}
        if not self._is_translated:
            agents = self._codec.relay.headers
            headers |= {name: agents[name] for name in _FEATURE_HEADERS if name in agents}
        return headers | {"content-type": "application/json", "accept-encoding": "identity", "user-agent": "tripup"}
