"""A prefix tree of tokens, and which of its nodes each node attends to."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from practicum.policy.decoding import SingleSteps

ROOT = -1
_BLOCK_QUERIES = 128
_BLOCK_BRANCHES = 6  # each further branch adds keys that the block's other queries cannot see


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

    @property
    def spare(self) -> int:
        return len(self._free)

    def extend(self, path: list[int], tokens: Sequence[int]) -> int:
        """Grows `path` to one node for each of `tokens`. Returns how many nodes, all at its end, are new."""
        node, new = path[-1] if path else ROOT, 0
        for token in tokens[len(path) :]:
            edge = (node, token)
            if edge not in self._nodes:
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
    """The last `new` nodes of a path from the root: tokens to compute, with everything that they can see."""

    tokens: Sequence[int]
    path: list[int]
    new: int


class TreePass:
    """The inputs of one forward pass over some branches.

    Queries are cut into blocks, and a block meets only the keys on its own paths. With a cache on a CPU,
    the branches of one new token come first instead, as `steps`.
    """

    def __init__(self, branches: Sequence[Branch], device: torch.device, cached: bool = False) -> None:
        singles: list[Branch] = []
        if cached and device.type == "cpu":
            singles, branches = [b for b in branches if b.new == 1], [b for b in branches if b.new != 1]
        self.steps = SingleSteps([branch.path for branch in singles]) if singles else None
        positions = [len(branch.path) - 1 for branch in singles]
        tokens = [branch.tokens[len(branch.path) - 1] for branch in singles]
        nodes = [branch.path[-1] for branch in singles]
        blocks: list[list[tuple[np.ndarray, int]]] = []  # pieces of branches: (path, queries at its end)
        room = 0
        for branch in branches:
            path = np.asarray(branch.path)
            start = len(path) - branch.new
            tokens += branch.tokens[start : len(path)]
            nodes += branch.path[start:]
            positions += range(start, len(path))
            while start < len(path):
                if not room or len(blocks[-1]) == _BLOCK_BRANCHES:
                    blocks.append([])
                    room = _BLOCK_QUERIES
                size = min(room, len(path) - start)
                start, room = start + size, room - size
                blocks[-1].append((path[:start], size))
        keys, distances = zip(*map(_block_keys, blocks), strict=True) if blocks else ((), ())
        self.nodes = nodes
        self.tokens = torch.tensor([tokens], device=device)  # [1, queries]
        self.positions = torch.tensor([positions], device=device)  # [1, queries]
        self.keys = torch.from_numpy(np.concatenate([np.empty(0, int), *keys])).to(device)  # of each block in turn
        self.key_counts = [len(block) for block in keys]
        self.query_counts = [len(block) for block in distances]
        self._distances = [torch.from_numpy(block).to(device) for block in distances]
        self._masks: dict[object, list[torch.Tensor]] = {}

    def masks(self, window: int | None, repeats: int, dtype: torch.dtype) -> list[torch.Tensor]:
        """Additive masks, [queries * repeats, keys] for each block. Layers that are alike share them."""
        if (key := (window, repeats, dtype)) not in self._masks:
            hidden = ((far < 0) | (far >= window) if window else far < 0 for far in self._distances)
            self._masks[key] = [torch.where(h, -torch.inf, 0.0).to(dtype).repeat_interleave(repeats, 0) for h in hidden]
        return self._masks[key]


def _block_keys(pieces: list[tuple[np.ndarray, int]]) -> tuple[np.ndarray, np.ndarray]:
    """The block's keys, and how far back each lies from each query: negative where it is not an ancestor."""
    keys = np.unique(np.concatenate([path for path, _ in pieces]))
    rows = []
    for path, size in pieces:
        depth = np.full(len(keys), len(path), dtype=np.int32)
        depth[np.searchsorted(keys, path)] = np.arange(len(path))
        rows.append(np.arange(len(path) - size, len(path), dtype=np.int32)[:, None] - depth)
    return keys, np.concatenate(rows)
