"""The endless order in which an RL stage meets its problems."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache

from practicum.records import Problem, balanced_order


class ProblemOrder:
    """The environments take turns in proportion to their weights, and each goes through its problems in epochs."""

    def __init__(self, pool: Sequence[Problem], weights: Mapping[str, float], seed: int) -> None:
        pools = defaultdict(list)
        for problem in pool:
            pools[problem.environment].append(problem)
        self._sizes, self._weights = {name: len(pools[name]) for name in sorted(pools)}, weights
        self._epoch = lru_cache(2 * len(pools))(lambda name, number: balanced_order(pools[name], seed, number))
        self._turns: list[tuple[str, int]] = []
        self._taken = Counter[str]()

    def __getitem__(self, place: int) -> Problem:
        while len(self._turns) <= place:
            name = min(self._sizes, key=lambda name: (self._taken[name] + 0.5) / self._weights.get(name, 1))
            self._turns.append((name, self._taken[name]))
            self._taken[name] += 1
        name, count = self._turns[place]
        epoch, index = divmod(count, self._sizes[name])
        return self._epoch(name, epoch)[index]
