"""A world's functions, as HTTP routes and as MCP tools."""

import inspect
from typing import Any

import msgspec

from tripup.protocols.loose_json import Json, as_dict, as_str
from tripup.proxy.mcp import messages
from tripup.proxy.worlds.instance import Instance, WorldReply, refusal
from tripup.proxy.worlds.world import KEY, Operation, World

_INVALID_PARAMS = -32602


def routes_at(world: World, path: str) -> list[tuple[Operation, dict[str, str]]]:
    """Returns the routes that fit a path, with the arguments that it holds. /orders/open is before /orders/{id}."""
    found = ((operation, operation.path_arguments(path)) for operation in world.operations.values())
    return sorted(((one, given) for one, given in found if given is not None), key=lambda pair: len(pair[1]))


def over_http(instance: Instance, method: str, path: str, arguments: Any, key: str = "") -> WorldReply:
    """Answers an HTTP request. `arguments` are those of the query and the body together."""
    routes = routes_at(instance.world, path)
    operation, in_path = next((route for route in routes if route[0].method == method), (None, {}))
    if operation is None:
        return refusal(405, "Method not allowed") if routes else refusal(404, "Not found")
    if not isinstance(arguments, dict):
        return refusal(400, "The body must be a JSON object or a form.")
    arguments = arguments | in_path
    if key and operation.writes:
        arguments[KEY] = key
    return instance.call(operation, arguments)


def over_mcp(instance: Instance, request: Json) -> Json:
    """Returns the response to one MCP request, in whichever revision of the protocol it came."""
    method = request["method"]
    parameters = messages.params(request)
    id = request["id"]
    about = {"name": instance.name, "version": "1"}
    capabilities = {"tools": {"listChanged": False}}
    result: Json
    match method:
        case "initialize":
            revision = messages.agreed_revision(parameters)
            result = {"protocolVersion": revision, "capabilities": capabilities, "serverInfo": about}
        case "server/discover":
            result = {"supportedVersions": [messages.STATELESS], "capabilities": capabilities}
        case "ping":
            result = {}
        case "tools/list":
            result = {"tools": [_tool(operation) for operation in instance.world.operations.values()]}
        case "tools/call":
            name = as_str(parameters.get("name"))
            operation = instance.world.operations.get(name)
            if operation is None:
                return messages.failure(_INVALID_PARAMS, messages.unknown_tool(name), id)
            reply = instance.call(operation, as_dict(parameters.get("arguments")))
            result = messages.tool_result(msgspec.json.encode(reply.body).decode(), reply.status >= 400)
        case _:
            return messages.failure(messages.METHOD_NOT_FOUND, "Method not found", id)
    if messages.is_stateless(request):
        if method != "tools/call":
            result |= {"ttlMs": 0, "cacheScope": "private"}
        result |= {"resultType": "complete", "_meta": {messages.SERVER_KEY: about}}
    return messages.success(result, id)


def _tool(operation: Operation) -> Json:
    _, schemas = msgspec.json.schema_components([operation.arguments])
    schema = schemas.pop(operation.name)
    if schemas:
        schema["$defs"] = schemas
    return {
        "name": operation.name,
        "description": inspect.getdoc(operation.function) or "",
        "inputSchema": schema,
        "annotations": {"readOnlyHint": not operation.writes},
    }
