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
_MOST_SEEN_HEADERS = 10_000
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
    """Learns secret values from the environment and from traffic, and hides them in text."""

    def __init__(self, environment: Mapping[str, str] = {}, most: int | None = None) -> None:
        """With `most`, keeps only so many of the latest secrets, for a proxy that meets new ones for months."""
        self._latest: deque[str] = deque(maxlen=most)
        self._values: list[str] = []  # longest first, so that one that holds another is hidden whole
        self._seen_headers: set[str] = set()
        self._variables: dict[str, str] = {}
        self.variables_used: set[str] = set()  # those whose value was seen in traffic
        self.notice_variables(environment)

    def notice_variables(self, environment: Mapping[str, str]) -> None:
        """Learns the values of variables that are named like secrets, and the passwords and keys in URLs."""
        for name, value in environment.items():
            if _VARIABLE.search(name) and not value.startswith(("/", "~", "./", "$")):
                self._variables[name] = value
                is_setting = _ANY_KEY.fullmatch(name) and _WORDS.fullmatch(value)  # such as SORT_KEY=created_at
                if not is_setting:
                    self._keep(value)
                continue
            found = _IN_URL.search(value)
            if not found and "HOOK" in name.upper():
                found = _IN_WEBHOOK.search(value)
            if found:
                self._keep(found[1])

    def add(self, value: str) -> None:
        """Learns a secret that was seen in traffic, and notes which variables it came from."""
        self.variables_used.update(name for name, held in self._variables.items() if held and held in value)
        self._keep(value)

    def _keep(self, value: str) -> None:
        if len(value) >= _SHORTEST and value != HIDDEN and value not in self._values:
            self._latest.extend((value, quote(value, safe="")))
            self._values = sorted(set(self._latest), key=len, reverse=True)

    def notice_headers(self, headers: Mapping[str, str]) -> None:
        """Learns the secrets in headers such as `Authorization` and `Cookie`."""
        for name, value in headers.items():
            if is_secret_header(name) and value not in self._seen_headers:
                self._notice_header(name.lower(), value)

    def _notice_header(self, name: str, value: str) -> None:
        if len(self._seen_headers) < _MOST_SEEN_HEADERS and self._latest.maxlen is None:
            self._seen_headers.add(value)
        if "cookie" in name:
            pairs = value.split(";")
            if name == "set-cookie":
                pairs = pairs[:1]  # the rest are the cookie's attributes
            for pair in pairs:
                content = pair.partition("=")[2].strip()
                if any(map(str.isdigit, content)) or len(content) >= 16:  # not a preference such as lang=english
                    self.add(content)
        elif value.strip() and not value.startswith("AWS4-"):  # a signature holds no secret, and always differs
            self.add(value.split()[-1])

    def notice_query(self, name: str, value: str) -> None:
        """Learns the value of a query parameter, if it is a secret."""
        looks_random = len(value) >= 20 and value.isascii() and " " not in value and "/" not in value
        if _FIELD.fullmatch(name) or (name.lower() in _QUERY_ONLY and looks_random):
            self.add(value)

    def notice_json(self, body: bytes) -> None:
        """Learns the values of the fields in a JSON body that are named like secrets."""
        if _NAME_ENDS.search(body):
            for found in _IN_JSON.finditer(body):
                self.add(found[found.re.groups].decode(errors="replace"))

    def notice_tokens(self, data: Any) -> None:
        """Learns the secrets of a token exchange, in which every token-like field is one."""
        for path, value in leaves(data):
            name = field_name(path)
            if isinstance(value, str) and (_FIELD.fullmatch(name) or name.lower() in ("token", "jwt", "code")):
                self.add(value)

    def hide(self, text: str) -> str:
        """Returns the text with each known secret replaced by `[secret]`."""
        for value in self._values:
            text = text.replace(value, HIDDEN)
        return text

    def hide_bytes(self, data: bytes) -> bytes:
        """Returns the bytes with each known secret replaced by `[secret]`."""
        for value in self._values:
            data = data.replace(value.encode(errors="replace"), HIDDEN.encode())
        return data

    def hide_in(self, value: Any) -> Any:
        """Returns a JSON value with the secrets hidden in all of its keys and strings."""
        if isinstance(value, dict):
            return {self.hide(key): self.hide_in(child) for key, child in value.items()}
        if isinstance(value, list):
            return [self.hide_in(child) for child in value]
        if isinstance(value, str):
            return self.hide(value)
        return value

    def hide_response(self, response: RawResponse) -> RawResponse:
        """Returns the response with the secrets in its body hidden. A body that had any becomes a single chunk."""
        body = response.body
        hidden = self.hide_bytes(body)
        if hidden == body:
            return response
        return replace(response, chunks=(hidden,))

    def as_variables(self, text: str) -> str:
        """Returns the text with `${NAME}` in place of each variable's secret, and other secrets hidden.

        A command that is stored in this form can be run again.
        """
        for name, value in self._variables.items():
            if len(value) >= _SHORTEST:
                text = text.replace(value, f"${{{name}}}")
        return self.hide(text)

    def from_variables(self, text: str) -> str:
        """Returns the text with each `${NAME}` that `as_variables` wrote replaced by the variable's value."""
        for name, value in self._variables.items():
            text = text.replace(f"${{{name}}}", value)
        return text


@lru_cache(maxsize=512)
def is_secret_header(name: str) -> bool:
    """Returns whether a header of this name carries a credential."""
    return _HEADER.search(name.lower()) is not None and _NOT_SECRET.search(name.lower()) is None
