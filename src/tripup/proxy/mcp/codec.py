"""How MCP replies are read, and how each fault looks in MCP."""

from msgspec.structs import replace

from tripup.core.calls import Call
from tripup.core.neutral import RawResponse
from tripup.core.values import json_or_text
from tripup.faults.actions import Action, Garble, ProtocolFault, Refuse, Return
from tripup.protocols import http_responses
from tripup.protocols.loose_json import Json, as_dict, as_str, without
from tripup.proxy.exchange import NO_REPLY, Delivery
from tripup.proxy.http_codec import HttpCodec, refusal_text
from tripup.proxy.mcp import messages, results
from tripup.proxy.mcp.messages import INTERNAL_ERROR, encode, failure, response_in, success, tool_result, wire_of
from tripup.proxy.mcp.servers import McpServer
from tripup.store.recording.masks import swap
from tripup.store.recording.secrets import Secrets

SESSION_GONE = replace(wire_of(encode(failure(-32001, "Session not found", None))), status=404)


class McpCodec(HttpCodec):
    def __init__(self, secrets: Secrets, server: McpServer, request: Json) -> None:
        super().__init__(secrets)
        self._server, self._method = server, request["method"]
        self._tool = as_str(messages.params(request).get("name"))

    def observe(self, call: Call, wire: RawResponse) -> None:
        super().observe(call, wire)
        response = response_in(wire)
        result = as_dict(response.get("result"))
        self._server.learn(self._method, result)
        call.status = wire.status if wire.status >= 400 else None
        call.result = self._secrets.hide(self.text(wire)) if response or call.status else None
        call.failed |= "result" not in response or result.get("isError") is True
        if result.get("resultType") == "input_required":  # a question; the call will be made again with the answer
            call.write = False

    def text(self, wire: RawResponse) -> str:
        response = response_in(wire)
        if "result" in response:
            return results.text_of(as_dict(response["result"]))
        return as_str(as_dict(response.get("error")).get("message")) or super().text(wire)

    def with_text(self, wire: RawResponse, text: str) -> RawResponse:
        response = response_in(wire)
        if "result" not in response:
            return self.made_up(text)
        result = results.with_text(as_dict(response["result"]), text)
        return messages.with_last(wire, encode(response | {"result": result}))

    def swapped(self, wire: RawResponse, swaps: dict[str, str]) -> RawResponse:
        return replace(wire, chunks=(swap(super().text(wire), swaps).encode(),)) if swaps else wire

    def made_up(self, text: str, status: int = 200) -> RawResponse:
        if status >= 400:
            return self.error(text)
        if self._method != "tools/call":
            return wire_of(encode(success(as_dict(json_or_text(text)))))
        result = tool_result(text)
        if structured := results.structured_for(text, as_dict(self._server.tool(self._tool).get("outputSchema"))):
            result[results.STRUCTURED] = structured
        return wire_of(encode(success(result)))

    def error(self, text: str) -> RawResponse:
        """Only a tool has a way to fail inside a success."""
        is_tool = self._method == "tools/call"
        return wire_of(encode(success(tool_result(text, True)) if is_tool else failure(INTERNAL_ERROR, text)))

    def render(self, action: Action, truth: RawResponse) -> Delivery:
        match action:
            case Refuse(_, wait) if self._server.is_stdio:  # what it says when its own service refuses
                status, words = refusal_text(action)
                return Delivery(replace(self.error(words), status=status, headers=http_responses.retry_headers(wait)))
            case Return(text, is_error):
                return Delivery(self.error(text) if is_error else self.with_text(truth, text))
            case Garble():
                whole = encode(without(response_in(truth), "id"))  # whole, the id could be salvaged
                return Delivery(messages.with_last(truth, whole[: len(whole) // 2].decode(errors="ignore").encode()))
            case ProtocolFault(name):
                return Delivery(self._upset(name), upset=name)
        return super().render(action, truth)

    def _upset(self, name: str) -> RawResponse:
        match name:
            case "server-exit":
                return NO_REPLY
            case "session-lost":
                return SESSION_GONE
            case "protocol-error":
                return wire_of(encode(failure(INTERNAL_ERROR, "Internal error")))
            case "tool-gone" | "tool-renamed":
                return self.error(messages.unknown_tool(self._tool))
            case "page-navigates":
                return self.error(messages.NAVIGATED)
            case "tool-withdrawn":
                return self.error(messages.WITHDRAWN)
        raise NotImplementedError
