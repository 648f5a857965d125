"""Divides an update's samples among ranks, by the distinct tokens that each would compute."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

from practicum.learning.samples import Sample
from practicum.policy.tree import common_length


def shares(samples: Sequence[Sample], ranks: int) -> list[list[int]]:
    """Indices into `samples`. Those of one prompt stay together, and go, largest first, where they end soonest."""
    groups = defaultdict(list)
    for index, sample in enumerate(samples):
        groups[tuple(sample.tokens[: sample.targets[0]])].append(index)
    sizes = {prompt: distinct_tokens([samples[index] for index in group]) for prompt, group in groups.items()}
    loads, prompts = [0] * ranks, [list[tuple[int, ...]]() for _ in range(ranks)]
    given: list[list[int]] = [[] for _ in range(ranks)]
    for prompt in sorted(groups, key=lambda prompt: -sizes[prompt]):
        after = [load + sizes[prompt] - _held(prompt, held) for load, held in zip(loads, prompts, strict=True)]
        rank = after.index(min(after))
        loads[rank] = after[rank]
        insort(prompts[rank], prompt)
        given[rank] += groups[prompt]
    return given


def distinct_tokens(samples: Sequence[Sample]) -> int:
    inputs = sorted(sample.tokens[:-1] for sample in samples)
    return sum(map(len, inputs)) - sum(common_length(*pair) for pair in pairwise(inputs))


def _held(prompt: tuple[int, ...], others: list[tuple[int, ...]]) -> int:
    place = bisect_left(others, prompt)
    return max((common_length(prompt, other) for other in others[max(0, place - 1) : place + 1]), default=0)
