"""The MCP seam, as the gateway sees it."""

from aiohttp import web

from tripup.proxy.duplex import Duplex
from tripup.proxy.mcp.endpoints import Endpoints
from tripup.proxy.mcp.servers import Servers
from tripup.proxy.mcp.stdio import serve_shim
from tripup.proxy.seam import AgentRequest, SeamContext, SeamHandler


class McpSeam(SeamHandler):
    """Serves MCP clients: over Streamable HTTP, and over stdio by way of the shim in front of each local server."""

    def __init__(self, context: SeamContext) -> None:
        super().__init__(context)
        self._context = context
        self._servers = Servers()
        self._endpoints = Endpoints(context.session, self._servers)

    def claims(self, request: AgentRequest) -> bool:
        return self._endpoints.is_mcp(request.relay, request.body)

    async def answer(self, request: AgentRequest) -> web.StreamResponse:
        return await self._endpoints.serve(request.relay, request.body, request.mcp_name)

    async def control(self, request: web.BaseRequest, path: list[str]) -> web.StreamResponse | None:
        if path != ["mcp"]:
            return None
        return await self.converse(request, self._serve_shim)

    async def _serve_shim(self, duplex: Duplex) -> None:
        await serve_shim(duplex, self._context, self._servers)
