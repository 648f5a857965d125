# Your own agent program: RL from the base model, with no SFT.
extends: own
environments: {program: {kind: program, command: [agent.py]}}
sft: null
rl.main.after: base
rl.main.temperature: 1.0
