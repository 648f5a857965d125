# Search and read over your documents.
extends: own
environments: {search: {kind: search}}
promote.name: search-agent
