"""Talks to an agent that is a server: waits until it is ready, and sends each turn by HTTP."""

import asyncio
import contextlib
import json
import socket
from dataclasses import replace
from typing import Any

import aiohttp
import msgspec
from yarl import URL

from tripup.config.schema import ServerConfig
from tripup.core.limits import MAX_OUTPUT
from tripup.core.text import clip
from tripup.core.values import json_or_text
from tripup.engine.turns import CONVERSATION_PLACE, TurnResult, TurnSource, UserTurn
from tripup.errors import TripupError
from tripup.protocols import sse
from tripup.proxy.session import Session
from tripup.sandbox.process.interfaces import Exit

PORT_PLACE = "{port}"
_ANSWER_FIELDS = ("answer", "reply", "response", "output", "result", "text", "content", "message", "error", "detail")
_WRONG_REQUEST = (404, 405, 415, 422)  # statuses that say the config does not describe this server
_START_UP = 120.0  # seconds
_TRACEBACK_WAIT = 0.3  # seconds for a server that has failed to print why
_POLL = 0.02  # seconds between two looks at a server that is starting


def free_port(taken: set[int]) -> int:
    """Returns a port on loopback that nothing listens on, and that is not among `taken`."""
    while True:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = int(probe.getsockname()[1])
        if port not in taken:
            return port


def answer_in(body: bytes, content_type: str, path: str) -> str:
    """Finds the answer in a server's reply: by the config's JSONPath, or else where servers usually put it."""
    if content_type == "text/event-stream":
        events = [event.data for event in sse.parse(body) if event.data != "[DONE]"]
        return "".join(_answer_in_text(text, path) or "" for text in events)
    text = body.decode(errors="replace")
    answer = _answer_in_text(text, path)
    return text if answer is None else answer


def _answer_in_text(text: str, path: str) -> str | None:
    data = json_or_text(text)
    if not path or isinstance(data, str):
        return _usual_answer(data)
    from jsonpath_ng.parser import parse

    matches = parse(path).find(data)
    if not matches:
        return None
    return "".join(str(match.value or "") for match in matches)


def _usual_answer(data: Any) -> str | None:
    if isinstance(data, str):
        return data
    if not isinstance(data, dict):
        return None
    candidates = [data.get(name) for name in (*_ANSWER_FIELDS, "delta")]
    if isinstance(data.get("choices"), list):
        candidates += data["choices"][:1]
    for candidate in candidates:
        text = _usual_answer(candidate)
        if text is not None:
            return text
    return None


def _filled(template: Any, values: dict[str, Any]) -> Any:
    """Returns the config's request body with `{task}` and `{messages}` filled in."""
    if isinstance(template, dict):
        return {key: _filled(child, values) for key, child in template.items()}
    if isinstance(template, list):
        return [_filled(child, values) for child in template]
    if not isinstance(template, str):
        return template
    if template in values:
        return values[template]
    return template.replace("{task}", values["{task}"])


class ServerConversation:
    """Sends a run's turns to the agent's server. After a restart, the turn that was under way is sent again."""

    def __init__(self, server: ServerConfig, turns: TurnSource, port: int, session: Session) -> None:
        self.port = port
        self._config = server
        self._server = server  # with the current conversation's number filled in
        self._turns = turns
        self._session = session
        self._answers: list[str] = []
        self._messages: list[dict[str, str]] = []  # of the current conversation
        self._conversation: int | None = None
        self._turn_under_way: UserTurn | None = None
        self._has_failed = False  # a turn got an error, or no reply
        self._is_over = False  # the server's own exit code says nothing: it was stopped, or had answered everything

    @property
    def url(self) -> URL:
        """Where turns are sent."""
        return URL(self._server.url.replace(PORT_PLACE, str(self.port)))

    async def hold(self, server: asyncio.Task[Exit], started: asyncio.Event) -> Exit:
        """Talks to the server's process until either ends. Returns its exit as if it were a command.

        That has the answers as its output, and a code that says whether every turn was answered.
        """
        session = self._session
        talk = asyncio.create_task(self._talk(started))
        try:
            await asyncio.wait([server, talk], return_when=asyncio.FIRST_COMPLETED)
            with session.clock.busy():
                if talk.done():
                    talk.result()
                    await asyncio.wait([server], timeout=_TRACEBACK_WAIT if self._has_failed else 0)
                    if not server.done() and not session.killed:
                        session.kill()
                        self._is_over = True
                ended = await server
        finally:
            talk.cancel()
            server.cancel()
            await asyncio.gather(talk, server, return_exceptions=True)
        code = ended.code
        if self._is_over:
            code = int(self._has_failed)
        elif code == 0:  # it went away with a turn unanswered
            code = 1
        return replace(ended, code=code, stdout="\n".join(self._answers))

    async def _talk(self, started: asyncio.Event) -> None:
        self._has_failed = False
        jar = aiohttp.CookieJar(unsafe=True)  # "unsafe" only lets an address in place of a name set cookies
        async with aiohttp.ClientSession(cookie_jar=jar, timeout=aiohttp.ClientTimeout()) as client:
            with self._session.clock.busy():
                await started.wait()
                await self._until_ready(client)
            try:
                self._has_failed = not await self._send_turns(client)
            except aiohttp.ClientError:
                self._has_failed = True
            self._is_over = not self._has_failed

    async def _until_ready(self, client: aiohttp.ClientSession) -> None:
        clock = self._session.clock
        began = clock.now()
        while clock.now() - began < _START_UP:
            with contextlib.suppress(OSError, aiohttp.ClientError):
                if await self._is_ready(client):
                    return
            await asyncio.sleep(_POLL)
        raise TripupError(
            f"the agent's server was not ready at {self.url.origin()}{self._server.ready} after {_START_UP:.0f} s. "
            "It must listen on the port in $PORT, or on the one that takes the place of {port} in its command."
        )

    async def _is_ready(self, client: aiohttp.ClientSession) -> bool:
        if self._server.ready:
            async with client.get(self.url.join(URL(self._server.ready))) as reply:
                return reply.ok
        _, writer = await asyncio.open_connection(self.url.host, self.url.port)
        writer.close()
        return True

    async def _send_turns(self, client: aiohttp.ClientSession) -> bool:
        """Sends every turn that is left, and returns whether it came to their end."""
        while turn := self._turn_under_way or self._turns.next_turn(self._session):
            self._turn_under_way = turn
            if turn.conversation != self._conversation:
                client.cookie_jar.clear()
                self._begin_conversation(turn.conversation)
            try:
                async with asyncio.timeout(turn.timeout):
                    result = await self._send(client, turn.text)
            except TimeoutError:
                result = TurnResult("", None)
            self._turn_under_way = None
            self._answers.append(result.output)
            self._messages += [{"role": "user", "content": turn.text}, {"role": "assistant", "content": result.output}]
            if not await self._turns.turn_ended(self._session, result):
                return False
        return True

    def _begin_conversation(self, number: int | None) -> None:
        self._conversation = number
        self._messages = []
        config = json.dumps(msgspec.to_builtins(self._config)).replace(CONVERSATION_PLACE, str(number))
        self._server = msgspec.json.decode(config, type=ServerConfig)

    async def _send(self, client: aiohttp.ClientSession, text: str) -> TurnResult:
        messages = [*self._messages, {"role": "user", "content": text}]
        body = _filled(self._server.body, {"{task}": text, "{messages}": messages})
        async with client.post(self.url, json=body, headers=self._server.headers) as reply:
            content = bytearray()
            async for chunk in reply.content.iter_any():
                content += chunk
                if len(content) >= MAX_OUTPUT:
                    break
        with self._session.clock.busy():
            if reply.status in _WRONG_REQUEST and not self._session.calls:
                raise TripupError(
                    f"the agent's server answered {reply.status} at {self.url.path}: "
                    f"{clip(content.decode(errors='replace'))}\n"
                    "Correct `url` or `body` under [agent.server]."
                )
            answer = answer_in(bytes(content), reply.content_type, self._server.answer)
            if reply.ok:
                return TurnResult(answer, 0)
            is_stock_page = reply.content_type == "text/html" or answer.strip() == reply.reason
            return TurnResult("" if is_stock_page else answer, 1)
