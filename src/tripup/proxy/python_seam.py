"""The seam of functions under `@tripup.tool`. The decorator, inside the agent, asks here whether to run each call."""

import itertools
import json
from collections.abc import Callable
from typing import Any

from aiohttp import web
from msgspec.structs import replace

from tripup.core.calls import Call, Seam
from tripup.core.naming import starts_with_write_verb
from tripup.core.neutral import Problem, RawResponse
from tripup.core.values import canonical, idempotency_key_in, json_or_text
from tripup.faults.actions import Action, Refuse, Return
from tripup.protocols import detect, http_responses
from tripup.protocols.loose_json import Json, dumps, loads
from tripup.proxy.classify import is_telemetry, is_token_exchange
from tripup.proxy.duplex import Duplex
from tripup.proxy.exchange import NO_REPLY, Delivery, Exchange
from tripup.proxy.http_codec import HttpCodec, refusal_text
from tripup.proxy.http_seam import http_exchange
from tripup.proxy.replayer import Replayer
from tripup.proxy.seam import AgentRequest, SeamContext, SeamHandler
from tripup.proxy.session import Session
from tripup.sandbox.hooks.tripup_seams.calling import TEXT, UNRECORDABLE
from tripup.store.recording.secrets import Secrets

_RAISED = 400  # the function's own exception is an answer, to be replayed like any other
_RESET = {"raises": ["builtins", "ConnectionResetError"], "text": "Connection reset by peer"}
_UNTRACKED = 0  # the number of a tool whose own requests are calls in their own right


def _response(text: str, status: int = 200, **details: Any) -> RawResponse:
    """Returns a function's outcome as a response. Details, such as what it raised, become headers."""
    headers = tuple((name, dumps(value)) for name, value in details.items())
    return RawResponse(status, headers, (text.encode(errors="replace"),))


class PythonCodec(HttpCodec):
    """Reads and makes the outcomes of a function: what it returns, or what it raises."""

    def observe(self, call: Call, response: RawResponse) -> None:
        super().observe(call, response)
        if response.status <= _RAISED:
            call.status = call.problem = None

    def render(self, action: Action, truth: RawResponse) -> Delivery:
        match action:
            case Refuse(problem, wait):
                status, text = refusal_text(action)
                exception = "PermissionError" if problem is Problem.AUTH else "RuntimeError"
                response = _response(text, status, raises=["builtins", exception])
                return Delivery(replace(response, headers=response.headers + http_responses.retry_headers(wait)))
            case Return(text) if truth.status == 200:
                return Delivery(self.with_text(truth, text))
            case Return(text):
                return Delivery(self.made_up(text))
        return super().render(action, truth)

    def made_up(self, text: str, status: int = 200) -> RawResponse:
        if status >= 400:
            return _response(text, _RAISED, raises=["builtins", "LookupError"])
        return _response(text, shape=TEXT if isinstance(json_or_text(text), str) else None)


class _Invocation:
    """One call of a function, and the channel to the decorator that is waiting to hear what to do."""

    def __init__(self, duplex: Duplex, request: Json, session: Session, secrets: Secrets) -> None:
        self._duplex = duplex
        self._request = request
        self._session = session
        self._amended: Json = {}  # the arguments that a fault has changed
        self.real = NO_REPLY  # what the function itself gave
        target = f"tool:{request['name']}"
        arguments = secrets.hide_arguments(request["arguments"])
        self.call = Call(0, Seam.PYTHON, target, arguments=arguments, write=self._is_write(target))

    def _is_write(self, target: str) -> bool:
        """Goes by the declaration, and with none by the function's name or by what it did when it was recorded."""
        declared = self._request["writes"]
        if declared is True:
            return True
        resolver = self._session.resolver
        wrote = isinstance(resolver, Replayer) and bool(resolver.recording.writes_to(target))
        may_write = declared is None and (wrote or starts_with_write_verb(self._request["name"]))
        return self._session.policy.is_write(not may_write, target)

    def note_inner_write(self) -> None:
        """Marks the call as a write since it has made one, unless it is declared to be a read."""
        self.call.write |= self._session.policy.is_write(self._request["writes"] is False, self.call.target)

    def amend(self, edit: Callable[[Any], Any]) -> bool:
        before = self._request["arguments"]
        after = edit(before)
        if after is None:
            return False
        self._amended = {name: value for name, value in after.items() if value != before.get(name)}
        return True

    async def run(self, number: int) -> RawResponse:
        """Has the agent really run the function. The requests that it makes meanwhile are marked with `number`."""
        await self._duplex.send(dumps({"run": number, "arguments": self._amended}).encode())
        line = await anext(self._duplex.lines, b"")
        if not line:  # the agent gave up on it
            return NO_REPLY
        outcome = json.loads(line)
        text = outcome.pop("text")
        self.real = _response(text, _RAISED if "raises" in outcome else 200, **outcome)
        if self.call.write and outcome.get("shape") == UNRECORDABLE:
            self._session.give_up(
                f"{self._request['name']} writes, and returns a {text.strip('[]')}, which cannot be recorded. "
                "Return JSON, a dataclass or a Pydantic model"
            )
        return self.real

    async def end(self, response: RawResponse) -> None:
        """Tells the decorator what to return or raise."""
        details = {name: loads(response.header(name) or "null") for name in ("shape", "raises")}
        is_faulted = self.call.true_result not in (None, self.call.result)
        if details["shape"] == UNRECORDABLE and not (self.real.status or self.call.write or is_faulted):
            response = await self.run(_UNTRACKED)  # a read whose result the recording could not hold
        outcome: Json
        if not response.status:
            outcome = _RESET
        elif response is self.real:
            outcome = {"as_it_was": True}
        else:
            outcome = {"text": response.body.decode(errors="replace"), **details}
        await self._duplex.send(dumps(outcome).encode())


class PythonSeam(SeamHandler):
    """Serves calls of decorated functions.

    While one really runs, the requests that it makes are a part of it: they are forwarded, and not counted again.
    """

    def __init__(self, context: SeamContext) -> None:
        super().__init__(context)
        self._numbers = itertools.count(1)
        self._running: dict[int, _Invocation] = {}  # by number
        self._contained_writes: list[Call] = []
        self._owners: dict[int, int] = {}  # by the agent's port: the number of a tool, or 0

    def claims(self, request: AgentRequest) -> bool:
        return bool(self._running and self._tools_behind(request)) and not request.refresh

    async def answer(self, request: AgentRequest) -> web.StreamResponse:
        relay = request.relay
        if self._is_write(request):
            for tool in self._tools_behind(request):
                tool.note_inner_write()
        return await relay.send(Delivery(await relay.forward(may_stream=True)), self.session.clock)

    async def control(self, request: web.BaseRequest, path: list[str]) -> web.StreamResponse | None:
        match path:
            case ["tool"]:
                return await self.converse(request, self._serve_function)
            case ["socket", port, tool] if port.isdecimal() and tool.isdecimal():
                self._owners[int(port)] = int(tool)
                return web.Response(status=204)
        return None

    def _tools_behind(self, request: AgentRequest) -> list[_Invocation]:
        """Returns the running tools that may have made a request."""
        owner = self._owners.get(request.relay.agent_port)
        if owner is None:  # the port is a child process's, or a C library's
            return list(self._running.values())
        return [tool for number, tool in self._running.items() if number == owner]

    def _is_write(self, request: AgentRequest) -> bool:
        relay = request.relay
        if detect(relay.path, request.body):
            return False
        if is_token_exchange(relay.method, relay.bare_path, request.body):
            return False
        if is_telemetry(relay.method, relay.bare_path, request.body):
            return False
        return http_exchange(self.session.policy, request).call.write

    async def _serve_function(self, duplex: Duplex) -> None:
        request = json.loads(await anext(duplex.lines))
        tool = _Invocation(duplex, request, self.session, self.secrets)
        call = tool.call
        outer = self._running.get(request["within"])
        if outer:  # one tool calls another, which is then a part of it
            if call.write:
                outer.note_inner_write()
            await tool.run(request["within"])
            await tool.end(tool.real)
            return

        has_missed_writes = any(write.committed for write in self._contained_writes)
        exchange = Exchange(
            call,
            scope=call.target,
            lines=(call.target, canonical(call.arguments)),
            codec=PythonCodec(self.secrets),
            forward=lambda may_stream: self._run(tool),
            idempotency_key=idempotency_key_in(call.arguments),
            stateful="the agent" if has_missed_writes else "",
            new_process=True,
            amend=tool.amend,
        )
        if call.write and not self.session.resolver.is_live:
            self._contained_writes.append(call)
        async with self.session.serving(exchange) as delivery:
            await tool.end(delivery.response)

    async def _run(self, tool: _Invocation) -> RawResponse:
        resolver = self.session.resolver
        if not (resolver.is_live or resolver.live_tools):  # its requests must be contained like any other
            return await tool.run(_UNTRACKED)
        number = next(self._numbers)
        self._running[number] = tool
        try:
            return await tool.run(number)
        finally:
            del self._running[number]
