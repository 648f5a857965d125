"""The user's own tools: plain Python functions, or an MCP server."""
