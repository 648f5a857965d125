"""Decoding on a GPU as CUDA graphs: a pass is one launch, where the model's own code would make thousands."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from practicum.policy.attention import tree_logits
from practicum.policy.cached import CachedModel, CachedPass, Growth, single_steps
from practicum.policy.decoding import PaddedSteps, padded_table

_ROWS = (32, 128, 256)  # passes are padded to a few shapes, as each takes a graph of its own
_LEAST_DEPTH = 512
_MOST_KEYS = 2**18  # read by all rows together; a larger pass hides its launches by itself
Forward = Callable[[], torch.Tensor]


class ReplayedModel(CachedModel):
    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self._recorded: dict[tuple[int, int], tuple[torch.Tensor, Forward]] = {}
        self._recorded_at = 0

    def logits(self, branches: Sequence[Growth], wanted: Sequence[int], capacity: int) -> torch.Tensor:
        count, longest = sum(branch.new for branch in branches), max(len(branch.path) for branch in branches)
        rows = next((rows for rows in _ROWS if rows >= count), 0)
        depth = max(_LEAST_DEPTH, 1 << (longest - 1).bit_length())
        if not 0 < rows * depth <= _MOST_KEYS:
            return super().logits(branches, wanted, capacity)
        self.cache.reserve(capacity)
        if self._recorded_at != self.cache.capacity:  # the cache moves when it grows, and a graph holds its address
            self._recorded, self._recorded_at = {}, self.cache.capacity
        steps = single_steps(branches)
        values = [(branch.tokens[at], at, branch.path[at]) for branch, at in steps]
        table = padded_table([branch.path for branch, _ in steps], rows, depth)
        inputs = self._tensor(np.hstack([values + values[-1:] * (rows - count), table]))
        if (rows, depth) not in self._recorded:
            self._recorded[rows, depth] = inputs, record(lambda: self._forward(inputs), self.device)
        recorded_inputs, replay = self._recorded[rows, depth]
        recorded_inputs.copy_(inputs)
        row_of = {node: row for row, (_, _, node) in enumerate(values)}
        return replay()[self._tensor([row_of[node] for node in wanted])]

    def _forward(self, inputs: torch.Tensor) -> torch.Tensor:
        tokens, positions, nodes = inputs[:, :3].T.contiguous()
        steps = len(inputs), PaddedSteps(inputs[:, 3:], positions)
        everything = torch.arange(len(inputs), device=self.device)
        return tree_logits(self.model, CachedPass(self.cache, tokens, positions, nodes, steps), everything)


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
