"""An agent that is a server: start it, wait until it is ready, and send each turn by HTTP."""

import asyncio
import contextlib
import socket
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import aiohttp
from yarl import URL

from tripup.config.schema import ServerConfig
from tripup.core.limits import MAX_OUTPUT
from tripup.core.text import clip
from tripup.core.values import json_or_text
from tripup.errors import TripupError
from tripup.protocols import sse
from tripup.proxy.session import Session
from tripup.sandbox.process.interfaces import Clock, Exit

PORT_PLACE = "{port}"
_ANSWER_FIELDS = ("answer", "reply", "response", "output", "result", "text", "content", "message", "error", "detail")
_START_UP = 120.0  # seconds


def free_port(taken: set[int]) -> int:
    while True:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            if (port := int(probe.getsockname()[1])) not in taken:
                return port


def _filled(template: Any, values: dict[str, Any]) -> Any:
    if isinstance(template, dict):
        return {key: _filled(child, values) for key, child in template.items()}
    if isinstance(template, list):
        return [_filled(child, values) for child in template]
    if not isinstance(template, str) or template in values:
        return values[template] if isinstance(template, str) else template
    return template.replace("{task}", values["{task}"])


def _text_in(data: Any) -> str | None:
    if isinstance(data, dict):
        first = data["choices"][0] if isinstance(data.get("choices"), list) and data["choices"] else {}
        found = (_text_in(value) for value in (*map(data.get, (*_ANSWER_FIELDS, "delta")), first) if value != {})
        return next((text for text in found if text is not None), None)
    return data if isinstance(data, str) else None


def answer_in(body: bytes, content_type: str, path: str) -> str:
    """By the config's JSONPath, or else in the field where servers usually put it."""

    def one(text: str, otherwise: str) -> str:
        data = json_or_text(text)
        if path and not isinstance(data, str):
            from jsonpath_ng.parser import parse

            found = parse(path).find(data)
            return "".join(str(match.value or "") for match in found) if found else otherwise
        return otherwise if (answer := _text_in(data)) is None else answer

    if content_type == "text/event-stream":
        return "".join(one(event.data, "") for event in sse.parse(body) if event.data != "[DONE]")
    return one(text := body.decode(errors="replace"), text)


@dataclass
class ServerConversation:
    """It outlives a restart of the server: the turn that was under way is sent again."""

    server: ServerConfig
    turns: list[str]
    port: int
    has_called: Callable[[], bool]  # whether the agent has begun its work
    answers: list[str] = field(default_factory=list)
    failed: bool = False  # a turn got an error, or no reply
    done: bool = False

    @property
    def url(self) -> URL:
        return URL(self.server.url.replace(PORT_PLACE, str(self.port)))

    async def hold(self, run: asyncio.Task[Exit], started: asyncio.Event, session: Session) -> Exit:
        """`run` is the server's process. The exit that comes back is that of a command which did the same."""
        clock = session.clock
        talk = asyncio.create_task(self._talk(clock, started))
        try:
            await asyncio.wait([run, talk], return_when=asyncio.FIRST_COMPLETED)
            with clock.busy():
                if talk.done():
                    talk.result()
                    await asyncio.wait([run], timeout=0.3 if self.failed else 0)  # lets it print its traceback
                    if not run.done() and not session.killed:
                        session.kill()
                        self.done = True
                ended = await run
        finally:
            talk.cancel()
            run.cancel()
            await asyncio.gather(talk, run, return_exceptions=True)
        if self.done or (len(self.answers) == len(self.turns) and not self.failed):
            return replace(ended, code=int(self.failed), stdout="\n".join(self.answers))
        return replace(ended, code=1 if ended.code == 0 else ended.code, stdout="\n".join(self.answers))

    async def _talk(self, clock: Clock, started: asyncio.Event) -> None:
        self.failed = False
        jar = aiohttp.CookieJar(unsafe=True)  # "unsafe" only lets an address in place of a name set cookies
        async with aiohttp.ClientSession(cookie_jar=jar, timeout=aiohttp.ClientTimeout()) as client:
            with clock.busy():
                await started.wait()
                await self._until_ready(client, clock)
            while len(self.answers) < len(self.turns) and not self.failed:
                try:
                    await self._send(client, clock)
                except aiohttp.ClientError:
                    self.failed = True

    async def _until_ready(self, client: aiohttp.ClientSession, clock: Clock) -> None:
        began, url = clock.now(), self.url
        while clock.now() - began < _START_UP:
            with contextlib.suppress(OSError, aiohttp.ClientError):
                if not self.server.ready:
                    (await asyncio.open_connection(url.host, url.port))[1].close()
                    return
                async with client.get(url.join(URL(self.server.ready))) as reply:
                    if reply.ok:
                        return
            await asyncio.sleep(0.02)
        raise TripupError(
            f"the agent's server was not ready at {url.origin()}{self.server.ready} after {_START_UP:.0f} s. "
            "It must listen on the port in $PORT, or on the one that takes the place of {port} in its command."
        )

    async def _send(self, client: aiohttp.ClientSession, clock: Clock) -> None:
        said = [text for pair in zip(self.turns, [*self.answers, ""], strict=False) for text in pair][:-1]
        messages = [{"role": "assistant" if index % 2 else "user", "content": text} for index, text in enumerate(said)]
        body = _filled(self.server.body, {"{task}": said[-1], "{messages}": messages})
        async with client.post(self.url, json=body, headers=self.server.headers) as reply:
            content = bytearray()
            while len(content) < MAX_OUTPUT and (chunk := await reply.content.readany()):
                content += chunk
        with clock.busy():
            if reply.status in (404, 405, 415, 422) and not self.has_called():
                said_back = clip(content.decode(errors="replace"))
                raise TripupError(
                    f"the agent's server answered {reply.status} at {self.url.path}: {said_back}\n"
                    "Correct `url` or `body` under [agent.server]."
                )
            answer = answer_in(bytes(content), reply.content_type, self.server.answer)
            is_stock_page = not reply.ok and (reply.content_type == "text/html" or answer.strip() == reply.reason)
            self.answers.append("" if is_stock_page else answer)
            self.failed = not reply.ok
