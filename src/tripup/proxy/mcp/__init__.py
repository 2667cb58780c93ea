"""The MCP seam, over stdio and Streamable HTTP."""
