"""95% intervals and pass@k."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

_Z = NormalDist().inv_cdf(0.975)


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def proportion(successes: float, n: int) -> Estimate:
    """Wilson's interval, which stays honest at 0 and at n."""
    centre = (successes + _Z**2 / 2) / (n + _Z**2)
    half = _Z * math.sqrt(successes * (n - successes) / n + _Z**2 / 4) / (n + _Z**2)
    return Estimate(successes / n, max(0.0, centre - half), min(1.0, centre + half))


def paired_difference(first: Sequence[float], second: Sequence[float]) -> Estimate:
    """First minus second, for scores from 0 to 1 on the same problems, with Agresti and Min's interval."""
    differences = [a - b for a, b in zip(first, second, strict=True)]
    n = len(differences) + 2  # half a count is added to each of the four outcomes
    net, squares = sum(differences), sum(difference**2 for difference in differences) + 1
    centre, half = net / n, _Z * math.sqrt(squares - net**2 / n) / n
    return Estimate(net / len(differences), max(-1.0, centre - half), min(1.0, centre + half))


def pass_at_k(samples: int, successes: int, k: int) -> float:
    if k > samples:
        raise ValueError(f"pass@{k} needs at least {k} samples, not {samples}")
    return 1 - math.comb(samples - successes, k) / math.comb(samples, k)
