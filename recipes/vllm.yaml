# `reinforcement`, sampled by a vLLM server that each stage starts and stops. First run `practicum install-vllm`.
extends: reinforcement
sampler: vllm
rl.broad.max_weight: 2
rl.hard.max_weight: 2
