"""Offers the WebMCP tools of a page as an MCP server."""
