"""Attention for branches that grow by one token, on a CPU. Each reads its own keys in place, and no others.

The nodes that all the branches start with take one dense product. The rest take a sampled product, and a weighted
sum of rows, straight from the cache.
"""

import warnings
from collections.abc import Sequence
from itertools import chain, takewhile
from operator import eq

import numpy as np
import torch
from torch.nn.functional import embedding_bag


class SingleSteps:
    def __init__(self, paths: Sequence[list[int]]) -> None:
        first, last = min(path[:-1] for path in paths), max(path[:-1] for path in paths)  # the two least alike
        shared = sum(1 for _ in takewhile(bool, map(eq, first, last)))
        self.count = len(paths)
        self._header = torch.tensor(paths[0][:shared], dtype=torch.int64)
        self._depths = np.array([len(path) for path in paths])
        self._own = np.fromiter(chain.from_iterable(path[shared:] for path in paths), np.int64)
        self._layouts: dict[tuple[int, ...], tuple[torch.Tensor, ...]] = {}

    def attend(
        self,
        query: torch.Tensor,  # [kv_heads, branches * repeats, width], scaled
        keys: torch.Tensor,  # [nodes, kv_heads, width]
        values: torch.Tensor,
        window: int | None,
    ) -> torch.Tensor:
        """Shaped as the query. Everything is in fp32."""
        (kv_heads, rows, width), shared = query.shape, len(self._header)
        if (shape := (kv_heads, rows // self.count, len(keys))) not in self._layouts:
            with warnings.catch_warnings(action="ignore"):  # that sparse tensors are in beta
                self._layouts[shape] = self._layout(*shape)
        pattern, places, scores, depths = self._layouts[shape]
        own = torch.sparse.sampled_addmm(pattern, query.reshape(-1, width), keys.view(-1, width).T, beta=0)
        scores[..., :shared] = query @ keys.index_select(0, self._header).permute(1, 2, 0)
        scores.view(-1).index_copy_(0, places, own.values())
        if window:
            scores = scores.masked_fill(torch.arange(scores.shape[-1]) < depths - window, -torch.inf)
        weights = scores.softmax(-1)
        output = embedding_bag(
            pattern.col_indices(),
            values.flatten(0, 1),
            pattern.crow_indices()[:-1],
            mode="sum",
            per_sample_weights=weights.view(-1).index_select(0, places),
        )
        header = values.index_select(0, self._header).transpose(0, 1)
        return output.view(kv_heads, rows, -1).baddbmm_(weights[..., :shared], header)

    def _layout(self, kv_heads: int, repeats: int, nodes: int) -> tuple[torch.Tensor, ...]:
        """Which cache rows each query meets; where those scores go in a table by position; that table; its depths."""
        shared, width = len(self._header), self._depths.max()
        lengths = self._depths - shared
        sizes, firsts = (np.tile(np.repeat(each, repeats), kv_heads) for each in (lengths, lengths.cumsum() - lengths))
        starts, row = np.r_[0, sizes.cumsum()], np.repeat(np.arange(len(sizes)), sizes)
        offset = np.arange(starts[-1]) - starts[row]
        columns = self._own[firsts[row] + offset] * kv_heads + row // (self.count * repeats)
        pattern = torch.sparse_csr_tensor(
            torch.from_numpy(starts),
            torch.from_numpy(columns),
            torch.zeros(len(columns)),
            (len(sizes), nodes * kv_heads),
            check_invariants=False,  # they ask for sorted columns, which the CPU's kernel does not need
        )
        scores = torch.full((kv_heads, self.count * repeats, width), -torch.inf)
        depths = torch.from_numpy(np.repeat(self._depths, repeats))[:, None]
        return pattern, torch.from_numpy(row * width + shared + offset), scores, depths
