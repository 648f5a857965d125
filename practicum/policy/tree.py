"""A prefix tree of tokens, and which of its nodes each node attends to."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import compress, count
from operator import ne

import numpy as np

ROOT = -1


def common_length(first: Sequence[int], second: Sequence[int]) -> int:
    return next(compress(count(), map(ne, first, second)), min(len(first), len(second)))


class PrefixTree:
    """Nodes are numbered from 0. The numbers of pruned nodes are used again, so they can index a cache."""

    def __init__(self) -> None:
        self._nodes: dict[tuple[int, int], int] = {}  # (parent, token) -> node
        self._free: list[int] = []

    def __len__(self) -> int:
        return len(self._nodes)

    @property
    def capacity(self) -> int:
        return len(self._nodes) + len(self._free)

    def extend(self, path: list[int], tokens: Sequence[int], most_new: int) -> int:
        """Grows `path` towards one node for each of `tokens`. Returns how many nodes, all at its end, are new."""
        node, new = path[-1] if path else ROOT, 0
        for token in tokens[len(path) :]:
            edge = (node, token)
            if edge not in self._nodes:
                if new == most_new:
                    break
                self._nodes[edge] = self._free.pop() if self._free else len(self._nodes)
                new += 1
            node = self._nodes[edge]
            path.append(node)
        return new

    def keep_only(self, paths: Iterable[Sequence[int]]) -> None:
        live = set().union(*paths)
        self._free += [node for node in self._nodes.values() if node not in live]
        self._nodes = {edge: node for edge, node in self._nodes.items() if node in live}


@dataclass(frozen=True)
class Branch:
    """A sequence whose last `new` tokens are to be computed."""

    tokens: list[int]
    new: int


class Outline:
    """Branches that follow `start` shared tokens, merged and numbered depth first.

    Every node is a key, and the new ones are also queries. The queries that see a key are then consecutive, from its
    `first` up to its `last`, so two numbers for each key say all that a mask would.
    """

    def __init__(self, branches: Sequence[Branch], start: int = 0) -> None:
        tokens, depths, ends, new = np.zeros((4, sum(len(branch.tokens) for branch in branches)), np.int64)
        paths, path, previous, size = {}, np.empty(0, np.int64), list[int](), 0
        for index, branch in sorted(enumerate(branches), key=lambda pair: pair[1].tokens):
            shared = common_length(previous, branch.tokens)
            ends[path[shared:]] = size
            added = np.arange(size, size := size + len(branch.tokens) - shared)
            paths[index] = path = np.concatenate([path[:shared], added])
            tokens[added], depths[added] = branch.tokens[shared:], np.arange(start + shared, start + len(path))
            new[path[len(path) - branch.new :]] = 1
            previous = branch.tokens
        ends[path] = size
        queries_before = np.concatenate([[0], new[:size].cumsum()])
        self.start = start
        self.paths = [paths[index] for index in range(len(branches))]  # the keys along each branch
        self.depths = depths[:size]  # by key
        self.first, self.last = queries_before[:-1], queries_before[ends[:size]]  # by key
        self.queries = np.flatnonzero(new)  # which keys they are
        self.tokens, self.positions = tokens[self.queries], depths[self.queries]  # by query
