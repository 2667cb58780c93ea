"""A refund agent on Pydantic AI, whose tools are on an MCP server."""

import os
import sys
from pathlib import Path

from fastmcp.client.transports import StdioTransport
from pydantic_ai import Agent
from pydantic_ai.mcp import MCPToolset

INSTRUCTIONS = "You handle refunds for a shop. Look an order up first."

server = StdioTransport(sys.executable, [str(Path(__file__).with_name("server.py")), os.environ["SHOP_URL"]])
shop = MCPToolset(server, init_timeout=60)  # on a busy machine, the default of 5 s is too short for a start
agent = Agent("anthropic:claude-sonnet-4-6", instructions=INSTRUCTIONS, toolsets=[shop])
result = agent.run_sync(sys.argv[1])
print(result.output)
