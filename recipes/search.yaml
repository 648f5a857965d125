# Search and read over your documents.
extends: own
environments: {search: {kind: search}}
collect.references: 240
rl.main.steps: 16
rl.main.max_turns: 5
rl.main.max_tokens: 32
rl.main.validate_every: 8
evaluate.max_turns: 5
evaluate.max_tokens: 32
promote.name: search-agent
