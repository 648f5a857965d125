"""Forward passes that keep each tree node's keys and values for later ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from practicum.policy.attention import Kernel, States, kernel_for, tree_logits
from practicum.policy.decoding import PaddedSteps, SparseSteps, padded
from practicum.policy.tree import Branch, Outline, common_length

_MOST_STEPS = 8  # a branch with more new tokens than this reads its keys in blocks, once for many queries


@dataclass(frozen=True)
class Growth(Branch):
    path: list[int]  # a node for each token


class KeyValueCache:
    def __init__(self) -> None:
        self._layers: States = {}
        self.capacity = 0

    def reserve(self, nodes: int) -> None:
        if nodes > self.capacity:
            self.capacity = nodes + max(1024, nodes // 4)

    def store(self, layer: torch.nn.Module, nodes: torch.Tensor, states: list[torch.Tensor]) -> list[torch.Tensor]:
        """Returns the layer's keys and values for every node."""
        stores = self._layers.setdefault(layer, [state[:0] for state in states])
        for index, state in enumerate(states):
            if len(stores[index]) < self.capacity:
                grown = state.new_empty(self.capacity, *state.shape[1:])
                grown[: len(stores[index])] = stores[index]
                stores[index] = grown
            stores[index].index_copy_(0, nodes, state)
        return stores


@dataclass
class CachedPass:
    """Its first rows are steps, which attend one by one. The rest form a tree."""

    cache: KeyValueCache
    tokens: torch.Tensor
    positions: torch.Tensor
    nodes: torch.Tensor
    steps: tuple[int, Kernel] | None
    tree: tuple[list[torch.Tensor], Kernel] | None = None  # the nodes of its prefix, if it has one, and of its keys

    def attend(
        self, layer: torch.nn.Module, query: torch.Tensor, states: list[torch.Tensor], scale: float, window: int | None
    ) -> torch.Tensor:
        stores, count, outputs = self.cache.store(layer, self.nodes, states), 0, []
        if self.steps:
            count, kernel = self.steps
            outputs.append(kernel.attend(query[:count], stores, scale, window))
        if self.tree:
            pieces, kernel = self.tree
            gathered = [store.index_select(0, nodes) for nodes in pieces for store in stores]
            outputs.append(kernel.attend(query[count:], gathered, scale, window))
        return outputs[0] if len(outputs) == 1 else torch.cat(outputs)


class Steps:
    """Each new token of some branches, with the part of its path that follows `header`."""

    def __init__(self, branches: Sequence[Growth], header: list[int]) -> None:
        each = [(branch, len(branch.path) - back) for branch in branches for back in range(branch.new, 0, -1)]
        self.rows = [(branch.tokens[at], at, branch.path[at]) for branch, at in each]  # token, position, node
        self.paths = [branch.path[len(header) : depth + 1] for branch, depth in each]


class CachedModel:
    def __init__(self, model: Any, nodes: int = 0) -> None:
        """The cache starts with room for `nodes`."""
        self.model, self.device, self.cache = model, model.device, KeyValueCache()
        self.cache.reserve(nodes)

    def logits(self, branches: Sequence[Growth], wanted: Sequence[int], capacity: int) -> torch.Tensor:
        """Computes the branches' new nodes, and returns the logits after each of the `wanted` ones among them."""
        self.cache.reserve(capacity)
        olds = [branch.path[: -branch.new] for branch in branches]
        return self._compute(branches, olds[0][: common_length(min(olds), max(olds))], wanted)  # the two least alike

    def _compute(self, branches: Sequence[Growth], header: list[int], wanted: Sequence[int]) -> torch.Tensor:
        steps = Steps([branch for branch in branches if branch.new <= _MOST_STEPS], header)
        rows, tree = steps.rows, None
        stepping = (len(rows), self._step_kernel(header, steps.paths)) if rows else None
        if long := [branch for branch in branches if branch.new > _MOST_STEPS]:
            outline = Outline([Branch(branch.tokens[len(header) :], branch.new) for branch in long], len(header))
            keys = np.empty_like(outline.depths)
            for branch, path in zip(long, outline.paths, strict=True):
                keys[path] = branch.path[len(header) :]
            rows = rows + np.stack([outline.tokens, outline.positions, keys[outline.queries]], 1).tolist()
            tree = [self._tensor(piece) for piece in (header, keys) if len(piece)], kernel_for(outline, self.device)
        tokens, positions, nodes = self._tensor(rows).T.contiguous()
        forward = CachedPass(self.cache, tokens, positions, nodes, stepping, tree)
        return tree_logits(self.model, forward, self._rows_of(wanted, rows))

    def _step_kernel(self, header: list[int], paths: list[list[int]]) -> Kernel:
        if self.device.type == "cpu":
            return SparseSteps(header, paths)
        return PaddedSteps(self._tensor(header), self._tensor(padded(paths, max(map(len, paths)))))

    def _rows_of(self, nodes: Sequence[int], rows: Sequence[Sequence[int]]) -> torch.Tensor:
        row_of = {node: row for row, (_, _, node) in enumerate(rows)}
        return self._tensor([row_of[node] for node in nodes])

    def _tensor(self, values: Any) -> torch.Tensor:
        return torch.as_tensor(values, dtype=torch.int64, device=self.device)
