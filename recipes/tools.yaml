# Python functions or an MCP server. By default, the functions of an example shop.
extends: own
environments: {tools: {kind: tools}}
promote.name: tools-agent
