# A short SFT as a cold start, then two RL stages: the repository's own params.yaml.
environment.max_rows: 10000
