"""Attention over a tree on a GPU: one fused FlexAttention kernel that skips the tiles which no query can see."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from torch.nn.attention.flex_attention import BlockMask, flex_attention

from practicum.policy.tree import Outline

TILE = 128
_NO_WINDOW = 2**30


class Flex:
    def __init__(self, outline: Outline) -> None:
        self._outline = outline
        self._masks: dict[int | None, BlockMask] = {}

    def attend(
        self, query: torch.Tensor, states: Sequence[torch.Tensor], scale: float, window: int | None
    ) -> torch.Tensor:
        """As `Blocks.attend`, in the precision of the values."""
        if window not in self._masks:
            self._masks[window] = block_mask(self._outline, window, query.device)
        inputs = query, torch.cat(tuple(states[::2])), torch.cat(tuple(states[1::2]))
        heads_first = (each.to(states[-1].dtype).transpose(0, 1)[None] for each in inputs)
        output = kernel()(*heads_first, block_mask=self._masks[window], scale=scale, enable_gqa=True)
        return output[0].transpose(0, 1)


@cache
def kernel() -> Callable[..., Any]:
    # Past its limit of variants it would run unfused, with a full table of scores.
    torch._dynamo.config.recompile_limit = max(64, torch._dynamo.config.recompile_limit)
    return torch.compile(flex_attention, dynamic=True)


def block_mask(outline: Outline, window: int | None, device: torch.device) -> BlockMask:
    """Made from the range of queries of each key, with one entry for each pair of tiles."""
    queries, start = len(outline.positions), outline.start
    first = _tiled(np.concatenate([np.zeros(start, int), outline.first]), queries)
    last = _tiled(np.concatenate([np.full(start, queries), outline.last]), 0)
    depths = _tiled(np.concatenate([np.arange(start), outline.depths]), 0)
    reach = _tiled(outline.positions - (window or _NO_WINDOW), int(outline.positions[-1]) - (window or _NO_WINDOW))
    begin = np.arange(0, queries, TILE)[:, None]
    some = (first.min(1) < begin + TILE) & (last.max(1) > begin) & (depths.max(1) > reach.min(1)[:, None])
    every = (first.max(1) <= begin) & (last.min(1) >= begin + TILE) & (depths.min(1) > reach.max(1)[:, None])
    some_counts, some_tiles, full_counts, full_tiles = [
        torch.tensor(values[None, None], dtype=torch.int32, device=device)
        for chosen in (some & ~every, every)
        for values in (chosen.sum(1), np.argsort(~chosen, axis=1, kind="stable"))
    ]
    key_first, key_last, key_depth, query_reach = (
        torch.tensor(values.ravel(), dtype=torch.int32, device=device) for values in (first, last, depths, reach)
    )

    def sees(batch: torch.Tensor, head: torch.Tensor, query: torch.Tensor, key: torch.Tensor) -> torch.Tensor:
        return (key_first[key] <= query) & (query < key_last[key]) & (key_depth[key] > query_reach[query])

    lengths = queries, start + len(outline.depths)
    return BlockMask.from_kv_blocks(some_counts, some_tiles, full_counts, full_tiles, TILE, sees, lengths)


def _tiled(values: np.ndarray, filler: int) -> np.ndarray:
    return np.pad(values, (0, -len(values) % TILE), constant_values=filler).reshape(-1, TILE)
