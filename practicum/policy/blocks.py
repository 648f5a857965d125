"""Attention over a tree on a CPU, in parts that each meet only keys that they can see.

All queries meet the shared prefix, with no mask. Then each block of them meets the keys on its own paths. The parts
are joined by their softmax denominators, so no score, mask or copy of a key is kept for the backward pass.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from practicum.policy.tree import Outline

_BLOCK_QUERIES = 64
_HIDDEN = -1e30  # finite, so that a query that sees nothing of a part takes a weight of 0 from it and not NaN
# Unlike the public function, these give and take the denominators.
_forward = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
_backward = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu_backward


class _Part(NamedTuple):
    queries: slice
    source: int  # which pair of keys and values
    keys: torch.Tensor | None  # None for all
    mask: torch.Tensor | None  # [queries, keys]


class Blocks:
    def __init__(self, outline: Outline) -> None:
        self._outline = outline
        self._plans: dict[int | None, list[_Part]] = {}  # layers that are alike share one

    def attend(
        self,
        query: torch.Tensor,  # [queries, heads, width]
        states: Sequence[torch.Tensor],  # keys, values of each piece of the prefix, then of the outline
        scale: float,
        window: int | None,
    ) -> torch.Tensor:
        """Shaped as the query. It is in fp32, which on a CPU is also quicker for products this small."""
        if window not in self._plans:
            self._plans[window] = self._plan([len(keys) for keys in states[:-2:2]], window)
        return _Attention.apply(self._plans[window], scale, *(each.float().contiguous() for each in (query, *states)))

    def _plan(self, prefix: list[int], window: int | None) -> list[_Part]:
        outline, parts = self._outline, []
        reach = outline.positions[:, None] - (window or np.iinfo(np.int32).max)  # each query sees only deeper keys
        for begin in range(0, len(reach), _BLOCK_QUERIES):
            block = slice(begin, begin + _BLOCK_QUERIES)
            rows = np.arange(len(reach))[block, None]
            near = (outline.first <= rows[-1]) & (outline.last > begin) & (outline.depths > reach[block].min())
            keys = np.flatnonzero(near)
            seen = (outline.first[keys] <= rows) & (outline.last[keys] > rows) & (outline.depths[keys] > reach[block])
            parts.append(_Part(block, len(prefix), torch.from_numpy(keys), additive_mask(seen)))
        for source, end in enumerate(np.cumsum(prefix)):
            if end - 1 > reach.min():
                depths = np.arange(end - prefix[source], end)
                mask = None if depths[0] > reach.max() else additive_mask(depths > reach)
                parts.append(_Part(slice(None), source, None, mask))
        return parts


def additive_mask(seen: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(np.where(seen, np.float32(0), np.float32(_HIDDEN)))


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, parts: list[_Part], scale: float, query: torch.Tensor, *states: torch.Tensor) -> Any:
        result = torch.empty_like(query)
        queries, output = (grouped(each, states[0]) for each in (query, result))
        log_sums = query.new_empty(*output.shape[:3], 1)
        for part in parts:
            at, pair = (..., part.queries, slice(None)), _states_of(part, states)
            if part.keys is None:
                join(output, log_sums, queries, pair, part.mask, scale)
            else:  # the blocks come first, and hold each query once
                partial, sums = _forward(queries[at], *_repeated(pair, queries), attn_mask=part.mask, scale=scale)
                output[at], log_sums[at] = partial, sums[..., None]
        context.parts, context.scale = parts, scale
        context.save_for_backward(result, log_sums[..., 0], query, *states)
        return result

    @staticmethod
    def backward(context: Any, *upstream: torch.Tensor) -> Any:
        result, log_sums, query, *states = context.saved_tensors
        gradients = [torch.zeros_like(each) for each in (query, *states)]
        queries, output, outer, inner = (
            grouped(each, states[0]) for each in (query, result, upstream[0].contiguous(), gradients[0])
        )
        for part in context.parts:
            at, pair = (..., part.queries, slice(None)), _repeated(_states_of(part, states), queries)
            inputs = outer[at], queries[at], *pair, output[at], log_sums[..., part.queries]
            of_query, *of_states = _backward(*inputs, 0.0, False, attn_mask=part.mask, scale=context.scale)
            inner[at].add_(of_query)
            for whole, piece in zip(gradients[1 + 2 * part.source :], of_states, strict=False):
                summed = piece.sum(1).transpose(0, 1)
                if part.keys is None:
                    whole.add_(summed)
                else:
                    whole.index_add_(0, part.keys, summed)
        return None, None, *gradients


def grouped(heads: torch.Tensor, keys: torch.Tensor) -> torch.Tensor:
    """A view as [kv_heads, repeats, queries, width]. The kernel's threads then divide all the heads between them."""
    return heads.unflatten(1, (keys.shape[1], -1)).permute(1, 2, 0, 3)


def join(
    output: torch.Tensor,
    log_sums: torch.Tensor,
    queries: torch.Tensor,
    pair: Sequence[torch.Tensor],
    mask: torch.Tensor | None,
    scale: float,
) -> None:
    """Updates an output and its denominators, all `grouped`, to take in further keys and values."""
    partial, sums = _forward(queries, *_repeated(pair, queries), attn_mask=mask, scale=scale)
    output.lerp_(partial, (sums[..., None] - log_sums).sigmoid_())
    torch.logaddexp(log_sums, sums[..., None], out=log_sums)


def _states_of(part: _Part, states: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    pair = states[2 * part.source : 2 * part.source + 2]
    return [state if part.keys is None else state.index_select(0, part.keys) for state in pair]


def _repeated(pair: Sequence[torch.Tensor], queries: torch.Tensor) -> list[torch.Tensor]:
    return [state.transpose(0, 1)[:, None].expand(-1, queries.shape[1], -1, -1) for state in pair]
