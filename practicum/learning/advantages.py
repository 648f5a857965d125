"""GRPO's advantages."""

from collections.abc import Sequence
from statistics import fmean, pstdev

_SAME_REWARD = 1e-6


def group_advantages(rewards: Sequence[float]) -> list[float]:
    """Standard scores within the group. A constant group gives exact zeros, not scaled rounding error."""
    if not rewards or max(rewards) - min(rewards) <= _SAME_REWARD:
        return [0.0] * len(rewards)
    mean, deviation = fmean(rewards), pstdev(rewards)
    return [(reward - mean) / deviation for reward in rewards]
