"""Answers the refreshes of a sweep, so that no refresh token is used twice and the user always holds the newest.

A new baseline refreshes for real. Every other run is lent its tokens, or a placeholder. Where such a run needs a real
service, the request goes out with the user's own access token, which tripup renews only if it can store the result.
"""

import asyncio
import contextlib
import os
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from pathlib import Path

import aiohttp
from multidict import CIMultiDict

from tripup.core.neutral import RawResponse
from tripup.protocols import http_responses
from tripup.protocols.loose_json import loads
from tripup.proxy.exchange import NO_REPLY
from tripup.proxy.oauth.refresh import ACCESS, REFRESH, Refresh, token_in
from tripup.proxy.oauth.token_files import RunFiles, TokenPlace, places_of
from tripup.store.locking import locked
from tripup.store.recording.secrets import Secrets

PLACEHOLDER = "tripup-placeholder-token"
_LIFE = 3600  # seconds, of a placeholder
_FRESH = 30  # seconds; a service that refuses a token as new as this would refuse the next one too
_Send = Callable[..., AbstractAsyncContextManager[aiohttp.ClientResponse]]


class CannotRenew(aiohttp.ClientError):
    """A request needs an access token that tripup cannot get without signing the user out."""

    def __str__(self) -> str:
        return (
            "the call needs a new access token, and tripup spends a refresh token only where it can store the next "
            "one. Run with --record"
        )


@dataclass(eq=False)
class SignIn:
    """The tokens of one user, for one scope."""

    request: Refresh
    secrets: Secrets
    placeholder: str
    access: str = ""  # the newest real one
    reply: RawResponse | None = None  # the newest real one
    granted_at: float | None = None
    is_lent: bool = False  # a contained run has had its tokens
    refresh_places: set[TokenPlace] = field(default_factory=set)
    access_places: set[TokenPlace] = field(default_factory=set)


class SignIns:
    """The sign-ins of all the runs of one invocation. Tokens are held in memory alone."""

    def __init__(self, send: _Send) -> None:
        """`send` makes a request just as it is given."""
        self.lasting: set[str] = set()  # the endpoints that are known not to rotate refresh tokens
        self.is_soak = False  # no baseline comes first, so its runs refresh as one does
        self.running: list[RunFiles] = []
        self.lock_file: Path | None = None  # by which the processes in one folder, such as shards, take turns
        self._send = send
        self._sign_ins: list[SignIn] = []
        self._successors: dict[str, str] = {}  # by the refresh token that was spent for each
        self._by_access: dict[str, SignIn] = {}
        self._turn = asyncio.Lock()

    @property
    def spent(self) -> dict[str, str]:
        """Each refresh token that has been spent, with the one that now stands in its place."""
        return {token: self._newest(token) for token in self._successors}

    def token_files_of(self, files: RunFiles) -> set[str]:
        """Returns the paths of the files in which this run, or an earlier one, keeps tokens."""
        self.find_places(files)
        return {place.path for one in self._sign_ins for place in one.refresh_places | one.access_places}

    def lost_from(self, edits: Mapping[str, tuple[bytes, bytes]]) -> list[str]:
        """Returns the files that a run has left without a refresh token, given each as it was before and after.

        A token that the run has stored in some file is not lost.
        """
        lost: set[str] = set()
        for sign_in in self._sign_ins:
            family = [token.encode() for token in self._family(sign_in)]
            if any(token in after for token in family for _, after in edits.values()):
                continue
            lost.update(place.path for place in sign_in.refresh_places if place.path in edits)
            lost.update(path for path, (before, _) in edits.items() if any(token in before for token in family))
        return sorted(lost)

    async def refresh(self, request: Refresh, secrets: Secrets, is_real: bool, is_offline: bool) -> RawResponse:
        """Returns the reply to an agent's refresh. `is_real` says that the run is a new baseline."""
        secrets.add(request.token)
        is_real |= self.is_soak and not is_offline
        async with self._turn:
            sign_in = self._sign_in_of(request, secrets)
            sign_in.is_lent |= not is_real
            is_answered = sign_in.reply is not None and request.token in self._successors
            is_harmless = request.endpoint in self.lasting and not is_offline
            if is_harmless or (is_real and not is_answered):
                # The new token must not be lost if the agent hangs up.
                return await asyncio.shield(self._spend(sign_in, request, self._newest(request.token)))
            return self._lent_reply(sign_in)

    def lent_in(self, headers: Mapping[str, str]) -> SignIn | None:
        """Returns the sign-in whose access token a request bears, if a contained run has been given it."""
        if not self._by_access:
            return None
        found = (self._by_access.get(value.rpartition(" ")[2]) for value in headers.values())
        return next((sign_in for sign_in in found if sign_in and sign_in.is_lent), None)

    async def authorized(self, sign_in: SignIn, headers: Mapping[str, str]) -> CIMultiDict[str]:
        """Returns the headers with the newest real access token. Raises `CannotRenew` if there is none to be had."""
        if not (sign_in.access or await self.renew(sign_in, "")):
            raise CannotRenew
        changed: CIMultiDict[str] = CIMultiDict()
        for name, value in headers.items():
            scheme, space, token = value.rpartition(" ")
            changed.add(name, scheme + space + sign_in.access if self._by_access.get(token) is sign_in else value)
        return changed

    async def renew(self, sign_in: SignIn, refused: str) -> bool:
        """Gets an access token in place of one that was refused. Returns whether there is another now."""
        return await asyncio.shield(self._renew(sign_in, refused))

    def find_places(self, files: RunFiles) -> None:
        """Notes where a run has put its tokens."""
        written = files.written() if self._sign_ins else {}
        for sign_in in self._sign_ins:
            sign_in.refresh_places |= places_of(self._family(sign_in), written)
            own = {token for token, owner in self._by_access.items() if owner is sign_in}
            sign_in.access_places |= places_of(own, written)

    def store(self, files: RunFiles) -> None:
        """Puts the newest tokens wherever the user's files hold a spent one. A later sign-in of theirs is left."""
        for sign_in in self._sign_ins:
            held = {place: place.read(files) or "" for place in sign_in.refresh_places}
            outdated = [place for place, token in held.items() if token in self._successors]
            for place in outdated:
                place.write(self._newest(held[place]))
            for place in sign_in.access_places:
                if sign_in.access and (outdated or place.read(files) == sign_in.placeholder):
                    place.write(sign_in.access)

    async def replace_placeholders(self, files: RunFiles) -> None:
        """Gets a real access token for any file of the user's in which a run has left a placeholder."""
        for sign_in in list(self._sign_ins):
            if any(place.read(files) == sign_in.placeholder for place in sign_in.access_places):
                await self.renew(sign_in, "")

    def _newest(self, token: str) -> str:
        while token in self._successors:
            token = self._successors[token]
        return token

    def _family(self, sign_in: SignIn) -> set[str]:
        """Returns a sign-in's newest refresh token, and those that were spent for it."""
        newest = self._newest(sign_in.request.token)
        return {newest, *(token for token in self._successors if self._newest(token) == newest)}

    def _sign_in_of(self, request: Refresh, secrets: Secrets) -> SignIn:
        def identity(of: Refresh) -> tuple[str, ...]:
            return self._newest(of.token), of.endpoint, of.scope, of.audience

        for known in self._sign_ins:
            if identity(known.request) == identity(request):
                known.request = request
                return known
        sign_in = SignIn(request, secrets, f"{PLACEHOLDER}-{len(self._sign_ins) + 1}")
        self._sign_ins.append(sign_in)
        self._by_access[sign_in.placeholder] = sign_in
        return sign_in

    def _lent_reply(self, sign_in: SignIn) -> RawResponse:
        """Returns a reply that no server gave. Its refresh token is real, since the agent may store it anywhere."""
        newest = self._newest(sign_in.request.token)
        reply = sign_in.reply
        if reply:
            given = token_in(loads(reply.body), REFRESH)
            body = reply.body.replace(given.encode(), self._newest(given).encode())
            return RawResponse(reply.status, reply.headers, (body,))
        grant = {"access_token": sign_in.placeholder, "refresh_token": newest, "expires_in": _LIFE}
        if b"refreshToken" in sign_in.request.content:
            grant |= {"accessToken": sign_in.placeholder, "refreshToken": newest, "expiresIn": _LIFE}
        grant["token_type"] = "Bearer"
        if sign_in.request.scope:
            grant["scope"] = sign_in.request.scope
        return http_responses.json_response(grant)

    async def _renew(self, sign_in: SignIn, refused: str) -> bool:
        async with self._turn, locked(self.lock_file) if self.lock_file else contextlib.nullcontext():
            if sign_in.access != refused:  # another trial has just renewed it
                return True
            if not self.running:
                return False
            for files in self.running:
                self.find_places(files)
            files = self.running[-1]
            stored = _users_token(sign_in.access_places, files)
            if stored and stored not in self._by_access and not stored.startswith(PLACEHOLDER):
                self._note_access(sign_in, stored)
                return True
            token = _users_token(sign_in.refresh_places, files)
            is_fresh = sign_in.granted_at is not None and time.monotonic() - sign_in.granted_at < _FRESH
            if token and not is_fresh:
                sign_in.secrets.add(token)
                await self._spend(sign_in, sign_in.request, self._newest(token))
                self.store(files)
            return sign_in.access != refused

    def _note_access(self, sign_in: SignIn, token: str) -> None:
        sign_in.secrets.add(token)
        sign_in.access = token
        self._by_access[token] = sign_in

    async def _spend(self, sign_in: SignIn, request: Refresh, token: str) -> RawResponse:
        """Sends a refresh to the real server, and notes the tokens that it grants."""
        sign_in.granted_at = time.monotonic()
        reply = await self._post(request, token)
        grant = loads(reply.body)
        sign_in.secrets.notice_tokens(grant)
        access = token_in(grant, ACCESS)
        if reply.status in (400, 401) and not sign_in.is_lent:  # the trials are refused as their baseline was
            sign_in.reply = reply
        if not (access and 200 <= reply.status < 300):
            return reply
        sign_in.reply = reply
        self._note_access(sign_in, access)
        successor = token_in(grant, REFRESH)
        if successor and self._newest(successor) != token:
            sign_in.secrets.add(successor)
            self._successors[token] = successor
            self.lasting.discard(request.endpoint)
        else:
            self.lasting.add(request.endpoint)
        return reply

    async def _post(self, request: Refresh, token: str) -> RawResponse:
        outgoing = request.bearing(token)
        if outgoing is None:
            return NO_REPLY
        url, content = outgoing
        headers = CIMultiDict(request.headers)
        headers["Accept-Encoding"] = "identity"
        headers.popall("content-encoding", None)
        try:
            async with self._send("POST", url, encoded=True, headers=headers, data=content or None) as reply:
                names = ("content-type", "location", "retry-after", "www-authenticate", "dpop-nonce", "set-cookie")
                kept = tuple((name, value) for name in names for value in reply.headers.getall(name, ()))
                return RawResponse(reply.status, kept, (await reply.read(),))
        except (aiohttp.ClientError, OSError):
            return NO_REPLY


def _users_token(places: set[TokenPlace], files: RunFiles) -> str:
    """Returns the token that the user's files hold, if they agree on it and a new one could be written to them."""
    tokens = {place.read(files) for place in places if os.access(os.path.dirname(place.path), os.W_OK)}
    held = [token for token in tokens if token]
    return held[0] if len(held) == 1 else ""
