"""One learner, and the SFT and RL stages that drive it."""
