"""Forward passes that keep each tree node's keys and values for later ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from practicum.policy.attention import Kernel, States, kernel_for, tree_logits
from practicum.policy.decoding import PaddedSteps, SparseSteps, padded_table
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


class CachedModel:
    def __init__(self, model: Any) -> None:
        self.model, self.device, self.cache = model, model.device, KeyValueCache()

    def logits(self, branches: Sequence[Growth], wanted: Sequence[int], capacity: int) -> torch.Tensor:
        """Computes the branches' new nodes, and returns the logits after each of the `wanted` ones among them."""
        self.cache.reserve(capacity)
        olds = [branch.path[: -branch.new] for branch in branches]
        header = olds[0][: common_length(min(olds), max(olds))]  # those two are the least alike
        steps = single_steps([branch for branch in branches if branch.new <= _MOST_STEPS])
        tokens = [branch.tokens[depth] for branch, depth in steps]
        positions, nodes = [depth for _, depth in steps], [branch.path[depth] for branch, depth in steps]
        stepping = tree = None
        if steps:
            stepping = len(steps), self._steps(steps, header)
        if long := [branch for branch in branches if branch.new > _MOST_STEPS]:
            outline = Outline([Branch(branch.tokens[len(header) :], branch.new) for branch in long], len(header))
            keys = np.empty_like(outline.depths)
            for branch, path in zip(long, outline.paths, strict=True):
                keys[path] = branch.path[len(header) :]
            tokens += outline.tokens.tolist()
            positions += outline.positions.tolist()
            nodes += keys[outline.queries].tolist()
            tree = [self._tensor(piece) for piece in (header, keys) if len(piece)], kernel_for(outline, self.device)
        tokens_on, positions_on, nodes_on = self._tensor([tokens, positions, nodes])
        row_of = {node: row for row, node in enumerate(nodes)}
        forward = CachedPass(self.cache, tokens_on, positions_on, nodes_on, stepping, tree)
        return tree_logits(self.model, forward, self._tensor([row_of[node] for node in wanted]))

    def _steps(self, steps: Sequence[tuple[Growth, int]], header: list[int]) -> Kernel:
        if self.device.type == "cpu":
            return SparseSteps(header, [branch.path[len(header) : depth + 1] for branch, depth in steps])
        depths = [depth for _, depth in steps]
        table = padded_table([branch.path for branch, _ in steps], len(steps), max(len(b.path) for b, _ in steps))
        return PaddedSteps(self._tensor(table), self._tensor(depths))

    def _tensor(self, values: Any) -> torch.Tensor:
        return torch.as_tensor(values, dtype=torch.int64, device=self.device)


def single_steps(branches: Sequence[Growth]) -> list[tuple[Growth, int]]:
    """Each new token, as its branch and depth."""
    return [(branch, len(branch.path) - back) for branch in branches for back in range(branch.new, 0, -1)]
