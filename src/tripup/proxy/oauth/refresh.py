"""Reads a request that trades a refresh token for new tokens, and its reply (RFC 6749, section 6)."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, quote_plus, urlsplit

from tripup.core.values import field_name, leaves
from tripup.protocols.loose_json import as_dict
from tripup.proxy.bodies import form_fields

REFRESH = ("refresh_token", "refreshToken", "RefreshToken", "REFRESH_TOKEN", "refresh")
ACCESS = ("access_token", "accessToken", "AccessToken", "access", "token")
_REFRESHING_PATH = re.compile(r"(token|refresh|renew)[^/]*/?$", re.IGNORECASE)
_SIGNING_OUT = re.compile(r"revo[kc]|log_?-?out|sign_?-?out|blacklist|invalidate", re.IGNORECASE)


def token_in(data: Any, names: tuple[str, ...]) -> str:
    """Returns the text under the first of these names that the data has, at any depth."""
    texts = [(field_name(path), value) for path, value in leaves(data) if isinstance(value, str) and value]
    return next((value for wanted in names for name, value in texts if name == wanted), "")


@dataclass(frozen=True)
class Refresh:
    """A request for new tokens, which can be sent with another refresh token in place of its own."""

    url: str
    headers: Mapping[str, str]
    content: bytes
    token: str
    scope: str
    audience: str

    @property
    def endpoint(self) -> str:
        """The host and path that it is sent to. A port on loopback may differ in each run."""
        parts = urlsplit(self.url)
        return f"{parts.hostname}{parts.path}"

    def bearing(self, token: str) -> tuple[str, bytes] | None:
        """Returns its URL and body with this refresh token, or None if its own cannot be found in them."""
        if token == self.token:
            return self.url, self.content
        encoded = quote(token, safe="")
        in_body = token if self.content.lstrip().startswith(b"{") else encoded
        for old in (quote_plus(self.token), quote(self.token), self.token):
            if old in self.url or old.encode() in self.content:
                return self.url.replace(old, encoded), self.content.replace(old.encode(), in_body.encode())
        return None


def read_refresh(method: str, url: str, headers: Mapping[str, str], content: bytes, body: Any) -> Refresh | None:
    """Returns a request as a refresh, or None if it is anything else."""
    if method != "POST":
        return None
    address, _, query = url.partition("?")
    fields = form_fields(query) | as_dict(body)
    is_grant = "refresh_token" in (fields.get("grant_type"), fields.get("grantType"))
    if not is_grant:
        path = urlsplit(address).path
        if "grant_type" in fields or _SIGNING_OUT.search(path) or not _REFRESHING_PATH.search(path):
            return None
    token = token_in(fields, REFRESH)
    if not token:
        return None
    audience = fields.get("resource") or fields.get("audience") or ""
    return Refresh(url, headers, content, token, str(fields.get("scope") or ""), str(audience))
