"""Turns a policy and an environment into token-exact episodes."""
