"""Keeps keys, tokens and cookies out of everything that tripup stores or prints."""

import re
from collections import deque
from collections.abc import Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import quote

from msgspec.structs import replace

from tripup.core.neutral import RawResponse
from tripup.core.values import field_name, leaves

HIDDEN = "[secret]"
_SHORTEST = 8  # anything shorter is a dummy, and hiding it would eat ordinary words
_VARIABLE = re.compile(r"(^|_)(API_?KEY|KEY|TOKEN|SECRET|PASSWORD|PASSWD|PAT)(_ID|_\d+)?$", re.IGNORECASE)
_HEADER = re.compile(r"authorization|cookie|api-?key|subscription-key|access-key|token$|secret|^x-auth")
_NOT_SECRET = re.compile(r"idempoten|ratelimit|page|cursor|next|continuation")
_FIELD = re.compile(
    r"(x[-_])?api[-_]?key|appid|(access|refresh|id|auth|session|bearer|authorization)[-_]?token|client[-_]?secret|"
    r"(client_)?assertion|password|secret(_?access)?(_?key)?|private_?key|x-amz-(signature|security-token|credential)",
    re.IGNORECASE,
)
_QUERY_ONLY = {"key", "token", "sig", "signature"}
_IN_JSON = re.compile(rb'"(?:%s)"\s*:\s*"([^"\\]{8,})"' % _FIELD.pattern.encode(), re.IGNORECASE)
# How the names of JSON fields with a secret end: a quick look before the slow pattern.
_NAME_ENDS = re.compile(rb'"(?<=(?i:..key|token|ecret|sword|ature|ntial)")')
_ANY_KEY = re.compile(r"(?!.*(API|SECRET|ACCESS|PRIVATE|AUTH|SIGN|CRYPT)).*_KEY", re.IGNORECASE)
_WORDS = re.compile(r"[a-z]{2,12}([_-][a-z]{2,12}|[A-Z][a-z]{1,11})?|[A-Z]{2,12}")
_IN_WEBHOOK = re.compile(r"://.*/(?![a-z_-]+/?$)([\w-]{16,})/?$")  # the address is the key
_IN_URL = re.compile(r"://[^/:@\s]*:([^/@\s]+)@")


class Secrets:
    def __init__(self, environment: Mapping[str, str] = {}, most: int | None = None) -> None:
        """With `most`, only so many of the latest are known: for a proxy that meets new ones for months."""
        self._latest: deque[str] = deque(maxlen=most)
        self._values: list[str] = []
        self._seen_headers: set[str] = set()
        self._variables: dict[str, str] = {}
        self.variables_used: set[str] = set()  # those whose value was seen in traffic
        self.notice_variables(environment)

    def notice_variables(self, environment: Mapping[str, str]) -> None:
        for name, value in environment.items():
            if _VARIABLE.search(name) and not value.startswith(("/", "~", "./", "$")):
                self._variables[name] = value
                if not (_ANY_KEY.fullmatch(name) and _WORDS.fullmatch(value)):  # such as SORT_KEY=created_at
                    self._keep(value)
            elif found := _IN_URL.search(value) or ("HOOK" in name.upper() and _IN_WEBHOOK.search(value)):
                self._keep(found[1])

    def add(self, value: str) -> None:
        self.variables_used.update(name for name, held in self._variables.items() if held and held in value)
        self._keep(value)

    def _keep(self, value: str) -> None:
        if len(value) >= _SHORTEST and value != HIDDEN and value not in self._values:
            self._latest.extend((value, quote(value, safe="")))
            self._values = sorted(set(self._latest), key=len, reverse=True)

    def notice_headers(self, headers: Mapping[str, str]) -> None:
        for name, value in headers.items():
            if is_secret_header(name) and value not in self._seen_headers:
                self._notice_header(name.lower(), value)

    def _notice_header(self, name: str, value: str) -> None:
        if len(self._seen_headers) < 10_000 and self._latest.maxlen is None:
            self._seen_headers.add(value)
        if "cookie" in name:
            pairs = value.split(";")[: 1 if name == "set-cookie" else None]
            for content in (pair.partition("=")[2].strip() for pair in pairs):
                if any(map(str.isdigit, content)) or len(content) >= 16:  # not a preference such as lang=english
                    self.add(content)
        elif not value.startswith("AWS4-"):  # a signature holds no secret, and differs on every request
            self.add(value.split()[-1] if value.strip() else "")

    def notice_query(self, name: str, value: str) -> None:
        looks_random = len(value) >= 20 and value.isascii() and " " not in value and "/" not in value
        if _FIELD.fullmatch(name) or (name.lower() in _QUERY_ONLY and looks_random):
            self.add(value)

    def notice_json(self, body: bytes) -> None:
        if _NAME_ENDS.search(body):
            for found in _IN_JSON.finditer(body):
                self.add(found[found.re.groups].decode(errors="replace"))

    def notice_tokens(self, data: Any) -> None:
        """Of a token exchange, whose every token-like field is secret."""
        for path, value in leaves(data):
            name = field_name(path)
            if isinstance(value, str) and (_FIELD.fullmatch(name) or name.lower() in ("token", "jwt", "code")):
                self.add(value)

    def hide(self, text: str) -> str:
        for value in self._values:
            text = text.replace(value, HIDDEN)
        return text

    def hide_bytes(self, data: bytes) -> bytes:
        for value in self._values:
            data = data.replace(value.encode(errors="replace"), HIDDEN.encode())
        return data

    def hide_in(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self.hide(key): self.hide_in(child) for key, child in value.items()}
        if isinstance(value, list):
            return [self.hide_in(child) for child in value]
        return self.hide(value) if isinstance(value, str) else value

    def hide_wire(self, wire: RawResponse) -> RawResponse:
        body = wire.body
        hidden = self.hide_bytes(body)
        return wire if hidden == body else replace(wire, chunks=(hidden,))

    def as_variables(self, text: str) -> str:
        """For a stored command: `${NAME}` in place of a variable's secret, so that it can be run again."""
        for name, value in self._variables.items():
            if len(value) >= _SHORTEST:
                text = text.replace(value, f"${{{name}}}")
        return self.hide(text)

    def from_variables(self, text: str) -> str:
        for name, value in self._variables.items():
            text = text.replace(f"${{{name}}}", value)
        return text


@lru_cache(maxsize=512)
def is_secret_header(name: str) -> bool:
    return _HEADER.search(name.lower()) is not None and _NOT_SECRET.search(name.lower()) is None
