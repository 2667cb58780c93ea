"""The run's end of a function under `@tripup.tool`."""

import itertools
import json
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from tripup.core.calls import Call, Seam
from tripup.core.naming import starts_with_write_verb
from tripup.core.neutral import Problem, RawResponse
from tripup.core.values import canonical, idempotency_key_in, json_or_text
from tripup.faults.actions import Action, Refuse, Return
from tripup.protocols import http_responses
from tripup.protocols.loose_json import Json, dumps, loads
from tripup.proxy.duplex import Duplex
from tripup.proxy.exchange import NO_REPLY, Delivery, Exchange
from tripup.proxy.http_codec import HttpCodec, refusal_text
from tripup.proxy.replayer import Replayer
from tripup.proxy.session import Session
from tripup.sandbox.hooks.tripup_seams.calling import TEXT, UNRECORDABLE
from tripup.store.recording.secrets import Secrets

_RAISED = 400  # the function's own exception is an answer, to be replayed like any other
_RESET = {"raises": ["builtins", "ConnectionResetError"], "text": "Connection reset by peer"}


def _wire(text: str, status: int = 200, **about: Any) -> RawResponse:
    headers = tuple((name, dumps(value)) for name, value in about.items())
    return RawResponse(status, headers, (text.encode(errors="replace"),))


class PythonCodec(HttpCodec):
    def observe(self, call: Call, wire: RawResponse) -> None:
        super().observe(call, wire)
        if wire.status <= _RAISED:
            call.status = call.problem = None

    def render(self, action: Action, truth: RawResponse) -> Delivery:
        match action:
            case Refuse(problem, wait):
                status, words = refusal_text(action)
                wire = _wire(words, status, raises=["builtins", _exception_for(problem)])
                return Delivery(replace(wire, headers=wire.headers + http_responses.retry_headers(wait)))
            case Return(text):
                return Delivery(self.with_text(truth, text) if truth.status == 200 else self.made_up(text))
        return super().render(action, truth)

    def made_up(self, text: str, status: int = 200) -> RawResponse:
        if status >= 400:
            return _wire(text, _RAISED, raises=["builtins", "LookupError"])
        return _wire(text, shape=TEXT if isinstance(json_or_text(text), str) else None)


def _exception_for(problem: Problem) -> str:
    return "PermissionError" if problem is Problem.AUTH else "RuntimeError"


class PythonTools:
    """While one really runs, the calls that it makes are part of it: forwarded, and not counted again."""

    def __init__(self, session: Session, secrets: Secrets) -> None:
        self._session, self._secrets = session, secrets
        self._numbers = itertools.count(1)
        self._running: dict[int, _Invocation] = {}
        self._writes: list[Call] = []
        self.owners: dict[int, int] = {}  # by the agent's port: the number of a tool, or 0

    def absorbs(self, port: int, is_write: bool) -> bool:
        """A port of which nothing was said is a child process's, or a C library's."""
        makers = [tool for number, tool in self._running.items() if self.owners.get(port, number) == number]
        for tool in makers if is_write else ():
            tool.turns_out_to_write()
        return bool(makers)

    @property
    def is_running(self) -> bool:
        return bool(self._running)

    async def serve(self, duplex: Duplex) -> None:
        session = self._session
        asked = json.loads(await anext(duplex.lines))
        tool = _Invocation(duplex, asked, session, self._secrets)
        call = tool.call
        if outer := self._running.get(asked["within"]):
            if call.write:
                outer.turns_out_to_write()
            await tool.run(asked["within"])
            return await tool.end(Delivery(tool.real))

        async def forward(pass_on: bool) -> RawResponse:
            number = next(self._numbers) if session.resolver.is_live or session.resolver.live_tools else 0
            self._running |= {number: tool} if number else {}
            try:
                return await tool.run(number)
            finally:
                self._running.pop(number, None)

        exchange = Exchange(
            call, call.target, (call.target, canonical(call.arguments)), PythonCodec(self._secrets), forward,
            idempotency_key_in(call.arguments), new_process=True, amend=tool.amend,
        )  # fmt: skip
        if any(write.committed for write in self._writes):
            exchange.stateful = "the agent"
        self._writes += [call] if call.write and not session.resolver.is_live else []
        async with session.serving(exchange) as delivery:
            return await tool.end(delivery)


class _Invocation:
    def __init__(self, duplex: Duplex, asked: Json, session: Session, secrets: Secrets) -> None:
        self._duplex, self._asked, self._session = duplex, asked, session
        self._amended: Json = {}
        self.real = NO_REPLY  # what the function itself gave
        self.call = Call(0, Seam.PYTHON, f"tool:{asked['name']}", arguments=secrets.hide_in(asked["arguments"]))
        self.call.write = asked["writes"] is True or session.policy.is_write(not self._may_write(), self.call.target)

    def _may_write(self) -> bool:
        """Where it is not declared: by its name, or by what it did when it was recorded."""
        name, resolver = self._asked["name"], self._session.resolver
        wrote = isinstance(resolver, Replayer) and bool(resolver.recording.writes_to(self.call.target))
        return self._asked["writes"] is None and (wrote or starts_with_write_verb(name))

    def turns_out_to_write(self) -> None:
        self.call.write |= self._session.policy.is_write(self._asked["writes"] is False, self.call.target)

    def amend(self, edit: Callable[[Any], Any]) -> bool:
        before = self._asked["arguments"]
        if (after := edit(before)) is not None:
            self._amended = {name: value for name, value in after.items() if value != before.get(name)}
        return after is not None

    async def run(self, number: int) -> RawResponse:
        await self._duplex.send(dumps({"run": number, "arguments": self._amended}).encode())
        if not (line := await anext(self._duplex.lines, b"")):  # the agent gave up on it
            return NO_REPLY
        outcome = json.loads(line)
        text = outcome.pop("text")
        self.real = _wire(text, _RAISED if "raises" in outcome else 200, **outcome)
        if self.call.write and outcome.get("shape") == UNRECORDABLE:
            self._session.give_up(
                f"{self._asked['name']} writes, and returns a {text.strip('[]')}, which cannot be recorded. "
                "Return JSON, a dataclass or a Pydantic model"
            )
        return self.real

    async def end(self, delivery: Delivery) -> None:
        wire = delivery.wire
        about = {name: loads(wire.header(name) or "null") for name in ("shape", "raises")}
        is_a_lie = self.call.true_result not in (None, self.call.result)
        if about["shape"] == UNRECORDABLE and not (self.real.status or self.call.write or is_a_lie):
            wire = await self.run(0)
        if not wire.status:
            order: Json = _RESET
        else:
            order = {"as_it_was": True} if wire is self.real else {"text": wire.body.decode(errors="replace"), **about}
        await self._duplex.send(dumps(order).encode())
