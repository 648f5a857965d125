"""Decoding on a GPU as CUDA graphs: a pass is one launch, where the model's own code would make thousands."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from practicum.policy.attention import tree_logits
from practicum.policy.cached import CachedModel, CachedPass, Growth, KeyValueCache, Steps
from practicum.policy.decoding import PaddedSteps, padded

_LEAST_ROWS, _LEAST_DEPTH = 32, 256  # sizes are rounded up to a few shapes, as each takes a graph of its own
_MOST_ROWS, _MOST_KEYS = 512, 2**18  # a larger pass hides its launches by itself
Forward = Callable[[], torch.Tensor]


class ReplayedModel(CachedModel):
    def __init__(self, model: Any, nodes: int) -> None:
        super().__init__(model, nodes)
        self._recorded: dict[tuple[int, ...], tuple[list[torch.Tensor], Forward]] = {}
        self._recorded_at = 0

    def _compute(self, branches: Sequence[Growth], header: list[int], wanted: Sequence[int]) -> torch.Tensor:
        rows = _rounded(sum(branch.new for branch in branches), _LEAST_ROWS)
        depth = _rounded(max(len(branch.path) for branch in branches) - len(header), _LEAST_DEPTH)
        if rows > _MOST_ROWS or rows * depth > _MOST_KEYS:
            return super()._compute(branches, header, wanted)
        if self._recorded_at != self.cache.capacity:  # the cache moves when it grows, and a graph holds its address
            self._recorded, self._recorded_at = {}, self.cache.capacity
        steps, shared = Steps(branches, header), _rounded(len(header), _LEAST_DEPTH)
        repeating_last = np.arange(rows).clip(max=len(steps.rows) - 1)
        arrays = (
            np.array(steps.rows)[repeating_last],
            padded([header], shared)[0],
            padded(steps.paths, depth)[repeating_last],
        )
        inputs = list(map(self._tensor, arrays))
        if (shape := (rows, shared, depth)) not in self._recorded:
            self._recorded[shape] = inputs, record(partial(_forward, self.model, self.cache, *inputs), self.device)
        recorded_inputs, replay = self._recorded[shape]
        for recorded, values in zip(recorded_inputs, inputs, strict=True):
            recorded.copy_(values)
        return replay()[self._rows_of(wanted, steps.rows)]


def _rounded(size: int, least: int) -> int:
    return max(least, 1 << (size - 1).bit_length())


def _forward(
    model: Any, cache: KeyValueCache, rows: torch.Tensor, header: torch.Tensor, table: torch.Tensor
) -> torch.Tensor:
    tokens, positions, nodes = rows.T.contiguous()
    forward = CachedPass(cache, tokens, positions, nodes, (len(rows), PaddedSteps(header, table)))
    return tree_logits(model, forward, torch.arange(len(rows), device=rows.device))


def record(forward: Forward, device: torch.device) -> Forward:
    """Returns `forward` itself on a CPU, and for a model that reads values back as it runs, such as a router."""
    if device.type != "cuda":
        return forward
    forward()  # grows the cache, and lets the libraries choose their kernels
    try:
        torch.cuda.set_sync_debug_mode("error")
        forward()
    except RuntimeError:
        return forward
    finally:
        torch.cuda.set_sync_debug_mode("default")
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), capture_error_mode="thread_local"):
        output = forward()

    def replay() -> torch.Tensor:
        graph.replay()
        return output

    return replay
