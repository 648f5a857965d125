"""GRPO's advantages."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean, pstdev

from practicum.learning.samples import Sample

_SAME_REWARD = 1e-6


def group_advantages(rewards: Sequence[float]) -> list[float]:
    """Standard scores within the group. A constant group gives exact zeros, not scaled rounding error."""
    if not rewards or max(rewards) - min(rewards) <= _SAME_REWARD:
        return [0.0] * len(rewards)
    mean, deviation = fmean(rewards), pstdev(rewards)
    return [(reward - mean) / deviation for reward in rewards]


def evened_out(by_environment: Mapping[str, list[list[Sample]]]) -> list[list[Sample]]:
    """The loss is a mean over tokens, which would let an environment with long episodes outweigh the others. Each
    one's advantages are scaled so that it pulls with its share of the groups."""

    def tokens_per_group(groups: list[list[Sample]]) -> float:
        return fmean(sum(len(sample.targets) for sample in group) for group in groups)

    everyone = [group for groups in by_environment.values() for group in groups]
    evened = []
    for groups in by_environment.values():
        scale = tokens_per_group(everyone) / tokens_per_group(groups)
        evened += [[replace(sample, advantage=sample.advantage * scale) for sample in group] for group in groups]
    return evened
