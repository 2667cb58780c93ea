"""Finds the refresh tokens that a stdio MCP server has rotated by itself. Its own calls do not pass the proxy."""

import re

from tripup.proxy.oauth.sign_ins import PLACEHOLDER
from tripup.proxy.oauth.token_files import small_file
from tripup.store.recording.secrets import HIDDEN, Secrets

_TOKEN = re.compile(r"""refresh_?token["']?[ \t]*[=:][ \t]*["']?([^\s"',]{8,})""", re.IGNORECASE)


def has_rotated(before: str | None, after: str, secrets: Secrets) -> bool:
    """Returns whether a file has gained a refresh token that came by no way that tripup sees."""
    new = _tokens(after) - _tokens(before or "")
    return any(secrets.hide(token) == token and HIDDEN not in token and PLACEHOLDER not in token for token in new)


def _tokens(path: str) -> set[str]:
    content = small_file(path)
    if b"\0" in content:  # a database holds more than tokens
        return set()
    return set(_TOKEN.findall(content.decode(errors="replace")))
