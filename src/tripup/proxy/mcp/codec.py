"""How MCP replies are read, and how each fault looks in MCP."""

from msgspec.structs import replace

from tripup.core.calls import Call
from tripup.core.neutral import RawResponse
from tripup.core.values import json_or_text
from tripup.faults.actions import Action, Garble, ProtocolFault, Refuse, Repack, Return
from tripup.faults.mcp_actions import ErrorWithData, LayOut, Lengthen, Outage, SendAhead
from tripup.faults.structured import structured_for
from tripup.protocols import http_responses
from tripup.protocols.loose_json import Json, as_dict, as_str, without
from tripup.proxy.exchange import NO_REPLY, Delivery
from tripup.proxy.http_codec import HttpCodec, refusal_text, repacked
from tripup.proxy.mcp import messages, results, tasks
from tripup.proxy.mcp.messages import INTERNAL_ERROR, encode, failure, reply_of, response_in, success, tool_result
from tripup.proxy.mcp.servers import McpServer
from tripup.store.recording.masks import swap
from tripup.store.recording.secrets import Secrets

_SESSION_NOT_FOUND = -32001
SESSION_GONE = replace(reply_of(encode(failure(_SESSION_NOT_FOUND, "Session not found", None))), status=404)


class McpCodec(HttpCodec):
    """Reads and makes the replies to one MCP request."""

    def __init__(self, secrets: Secrets, server: McpServer, request: Json) -> None:
        super().__init__(secrets)
        self._server = server
        self._method = request["method"]
        self._tool = as_str(messages.params(request).get("name"))
        self._parameters = messages.params(request)
        self.sent_ahead: SendAhead | None = None  # what a fault has the server send before its reply
        self.least_size = 0  # bytes, to which a fault has the reply's line padded
        self.outage: Outage | None = None  # that a fault begins with this reply
        self._laid_out: tuple[RawResponse, str] | None = None  # a reply whose data a fault has moved, and its true text

    def observe(self, call: Call, response: RawResponse) -> None:
        super().observe(call, response)
        message = response_in(response)
        result = as_dict(message.get("result"))
        self._server.learn(self._method, result)
        call.status = response.status if response.status >= 400 else None
        call.result = self._secrets.hide(self.text(response)) if message or call.status else None
        outcome = self._outcome(message)
        call.structured = self._secrets.hide_in(outcome.get(results.STRUCTURED))
        call.failed |= "result" not in message or outcome.get("isError") is True
        call.interim = False
        if result.get("resultType") == "input_required":  # a question; the call will be made again with the answer
            call.write = False
            call.interim = True
        elif tasks.started_by(result):
            self._server.task(tasks.started_by(result)).tool = self._tool
            call.interim = True
        elif self._method.startswith("tasks/"):
            self._observe_task(call, result)

    def _observe_task(self, call: Call, result: Json) -> None:
        if self._method == "tasks/get":
            call.failed |= result.get("status") == "failed"
        call.interim = self._method != "tasks/result" and not self._holds_task_result(result)
        if call.write and not call.failed:
            self._server.task(as_str(self._parameters.get("taskId"))).note(self._method, self._parameters)

    def _holds_task_result(self, result: Json) -> bool:
        return self._method == "tasks/get" and isinstance(result.get("result"), dict)

    def _outcome(self, message: Json) -> Json:
        """Returns a response's result or, if that is a finished task, the task's."""
        result = as_dict(message.get("result"))
        return as_dict(result["result"]) if self._holds_task_result(result) else result

    def _with_outcome(self, response: RawResponse, outcome: Json) -> RawResponse:
        message = response_in(response)
        result = as_dict(message.get("result"))
        if self._holds_task_result(result):
            outcome = result | {"result": outcome}
        return messages.with_last(response, encode(message | {"result": outcome}))

    def text(self, response: RawResponse) -> str:
        if self._laid_out and response is self._laid_out[0]:
            return self._laid_out[1]
        message = response_in(response)
        if "result" in message:
            return results.text_of(self._outcome(message))
        return as_str(as_dict(message.get("error")).get("message")) or super().text(response)

    def with_text(self, response: RawResponse, text: str) -> RawResponse:
        message = response_in(response)
        if "result" not in message:
            return self.made_up(text)
        return self._with_outcome(response, results.with_text(self._outcome(message), text))

    def swapped(self, response: RawResponse, swaps: dict[str, str]) -> RawResponse:
        if not swaps:
            return response
        return replace(response, chunks=(swap(super().text(response), swaps).encode(),))

    def made_up(self, text: str, status: int = 200) -> RawResponse:
        if status >= 400:
            return self.error(text)
        if self._method != "tools/call":
            return reply_of(encode(success(as_dict(json_or_text(text)))))
        result = tool_result(text)
        structured = structured_for(text, as_dict(self._server.tool(self._tool).get("outputSchema")))
        if structured:
            result[results.STRUCTURED] = structured
        return reply_of(encode(success(result)))

    def error(self, text: str) -> RawResponse:
        """Returns a failure: as an error result for a tool, and as a JSON-RPC error for any other request."""
        if self._method in ("tools/call", "tasks/result"):
            return reply_of(encode(success(tool_result(text, is_error=True))))
        return reply_of(encode(failure(INTERNAL_ERROR, text)))

    def render(self, action: Action, truth: RawResponse) -> Delivery:
        match action:
            case Refuse(_, wait) if self._server.is_stdio:  # what it says when its own service refuses
                status, text = refusal_text(action)
                return Delivery(replace(self.error(text), status=status, headers=http_responses.retry_headers(wait)))
            case SendAhead():
                self.sent_ahead = action
                return Delivery(truth)
            case Repack():
                delivery = repacked(truth)
                return Delivery(replace(delivery.response, chunks=truth.chunks))
            case Lengthen(size):
                self.least_size = size
                return Delivery(truth)
            case Outage(shown):
                self.outage = action
                return self.render(shown, truth)
            case LayOut(layout):
                response = self._with_outcome(truth, results.laid_out(self._outcome(response_in(truth)), layout))
                self._laid_out = response, self.text(truth)
                return Delivery(response)
            case ErrorWithData(text=text) if self._method == "tasks/get":
                return Delivery(self.error(text))
            case ErrorWithData(text=text, structured=structured):
                result = tool_result(text, is_error=True) | {results.STRUCTURED: structured}
                return Delivery(reply_of(encode(success(result))))
            case Return(text, is_error) if is_error:
                return Delivery(self.error(text))
            case Return(text):
                return Delivery(self.with_text(truth, text))
            case Garble():
                whole = encode(without(response_in(truth), "id"))  # whole, the id could be salvaged
                return Delivery(messages.with_last(truth, whole[: len(whole) // 2].decode(errors="ignore").encode()))
            case ProtocolFault(name):
                return Delivery(self._protocol_fault_reply(name), protocol_fault=name)
        return super().render(action, truth)

    def _protocol_fault_reply(self, name: str) -> RawResponse:
        match name:
            case "server-exit":
                return NO_REPLY
            case "session-lost":
                return SESSION_GONE
            case "protocol-error":
                return reply_of(encode(failure(INTERNAL_ERROR, "Internal error")))
            case "tool-gone" | "tool-renamed":
                return self.error(messages.unknown_tool(self._tool))
            case "page-navigates":
                return self.error(messages.NAVIGATED)
            case "tool-withdrawn":
                return self.error(messages.WITHDRAWN)
        raise NotImplementedError
