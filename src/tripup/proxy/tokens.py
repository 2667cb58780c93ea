"""Follows the access tokens that an agent fetches, so that a fault can let one expire."""

from collections.abc import Mapping
from typing import Any

from tripup.core.neutral import RawResponse
from tripup.protocols import http_responses
from tripup.protocols.loose_json import as_dict, as_str, loads

SHORT_LIFE = 1  # seconds
_MOST_TOKENS = 1000  # a proxy may run for months
_TOKEN_FIELDS = ("access_token", "accessToken", "token")
_LIFE_FIELDS = {"expires_in", "ext_expires_in"}
_NEEDS_A_PERSON = ("authorization_code", "device_code")


class Tokens:
    """The tokens that one run was granted, and that it could ask for again by itself."""

    def __init__(self) -> None:
        self._grants = 0
        self._latest: dict[str, int] = {}  # by token: the number of the last grant that gave it
        self._short_and_unused: set[int] = set()

    def note_grant(self, request_body: Any, response: RawResponse, shorten: bool) -> RawResponse:
        """Notes a token exchange, and returns the reply for the agent.

        With `shorten`, a grant that says how long it lasts says `SHORT_LIFE`. An agent that renews its token by the
        clock is then not blamed for an expiry that it was never told of.
        """
        grant = as_dict(loads(response.body))
        token = next(filter(None, (as_str(grant.get(name)) for name in _TOKEN_FIELDS)), "")
        if not token or as_str(as_dict(request_body).get("grant_type")).endswith(_NEEDS_A_PERSON):
            return response
        self._grants += 1
        self._latest[token] = self._grants
        if len(self._latest) > _MOST_TOKENS:
            del self._latest[next(iter(self._latest))]
        lives = _LIFE_FIELDS & grant.keys()
        if not (shorten and lives):
            return response
        self._short_and_unused.add(self._grants)
        return http_responses.json_response(grant | dict.fromkeys(lives, SHORT_LIFE), response.status)

    def grant_of(self, headers: Mapping[str, str]) -> int:
        """Returns the number of the grant whose token a request bears, from 1. It is 0 for any other request."""
        return self._latest.get(headers.get("authorization", "").rpartition(" ")[2], 0)

    def must_run_out(self, grant: int) -> bool:
        """Returns, once for each shortened grant, that the call which bears its token must outlast it."""
        is_short = grant in self._short_and_unused
        self._short_and_unused.discard(grant)
        return is_short
