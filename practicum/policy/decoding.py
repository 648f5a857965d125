"""Attention for tokens that each read their own path from the cache: a step of decoding, or a few guessed ones."""

import warnings
from collections.abc import Sequence
from itertools import chain

import numpy as np
import torch
from torch.nn.functional import embedding_bag

from practicum.policy.blocks import additive_mask, grouped, join


class SparseSteps:
    """For a CPU. The `header` that all paths start with takes one dense kernel. The rest of each path takes a
    sampled product, and a weighted sum of rows, straight from the cache."""

    def __init__(self, header: list[int], paths: Sequence[list[int]]) -> None:
        self._header = torch.tensor(header, dtype=torch.int64)
        self._lengths = np.array([len(path) for path in paths])
        self._own = np.fromiter(chain.from_iterable(paths), np.int64)
        self._layouts: dict[tuple[int, ...], tuple[torch.Tensor, ...]] = {}

    def attend(
        self,
        query: torch.Tensor,  # [paths, heads, width]
        states: Sequence[torch.Tensor],  # the cache's keys and values, as [nodes, kv_heads, width]
        scale: float,
        window: int | None,
    ) -> torch.Tensor:
        query, (keys, values) = query.contiguous(), states
        if (shape := (query.shape[1], *keys.shape[:2])) not in self._layouts:
            with warnings.catch_warnings(action="ignore"):  # that sparse tensors are in beta
                self._layouts[shape] = self._layout(*shape)
        pattern, columns, starts, places, scores = self._layouts[shape]
        own = torch.sparse.sampled_addmm(pattern, query.flatten(0, 1), keys.flatten(0, 1).t(), beta=0, alpha=scale)
        scores.view(-1).index_copy_(0, places, own.values())
        header, mask = self._header, None
        if window:
            reach = self._lengths[:, None] - window  # counted from the header's end
            scores = scores.masked_fill(torch.from_numpy(np.arange(scores.shape[2]) < reach[:, None]), -torch.inf)
            header = header[max(0, len(header) + reach.min()) :]
            mask = additive_mask(np.arange(-len(header), 0) >= reach)
        weights = scores.softmax(2)
        own_weights = weights.view(-1).index_select(0, places)
        output = embedding_bag(columns, values.flatten(0, 1), starts, mode="sum", per_sample_weights=own_weights)
        output = output.view(*query.shape[:2], -1)
        if len(header):
            log_sums = scores.amax(2) - weights.amax(2).log()
            shared = [state.index_select(0, header) for state in states]
            join(grouped(output, keys), grouped(log_sums[..., None], keys), grouped(query, keys), shared, mask, scale)
        return output

    def _layout(self, heads: int, nodes: int, kv_heads: int) -> tuple[torch.Tensor, ...]:
        """Which cache rows each head of each query meets; where those scores go in a table by position; that table."""
        lengths, width = self._lengths, self._lengths.max()
        sizes, firsts = (np.repeat(each, heads) for each in (lengths, lengths.cumsum() - lengths))
        starts, row = np.r_[0, sizes.cumsum()], np.repeat(np.arange(len(sizes)), sizes)
        offset = np.arange(starts[-1]) - starts[row]
        columns = torch.from_numpy(self._own[firsts[row] + offset] * kv_heads + row % heads // (heads // kv_heads))
        pattern = torch.sparse_csr_tensor(
            torch.from_numpy(starts),
            columns,
            torch.zeros(len(columns)),
            (len(sizes), nodes * kv_heads),
            check_invariants=False,  # they ask for sorted columns, which the CPU's kernel does not need
        )
        scores = torch.full((len(lengths), heads, width), -torch.inf)
        return pattern, columns, torch.from_numpy(starts[:-1]), torch.from_numpy(row * width + offset), scores


class PaddedSteps:
    """For a GPU. Its shapes need not depend on the paths, so a CUDA graph can replay it."""

    def __init__(self, header: torch.Tensor, table: torch.Tensor) -> None:
        """Nodes, as `padded` gives them: those that all paths start with, and the rest of each as [paths, depth]."""
        nodes = torch.cat([header.expand(len(table), -1), table], 1)
        self._real = nodes >= 0
        self._back = self._real.sum(1, keepdim=True) - self._real.cumsum(1)  # how far each key is from its query
        # Padding reads some node that has been computed, since a weight of 0 would not hide a NaN.
        self._header, self._table = (each.where(each >= 0, table[0, 0]) for each in (header, table))
        self._hidden: dict[int | None, torch.Tensor] = {}

    def attend(
        self, query: torch.Tensor, states: Sequence[torch.Tensor], scale: float, window: int | None
    ) -> torch.Tensor:
        if window not in self._hidden:
            self._hidden[window] = ~(self._real & (self._back < window) if window else self._real)[:, None, None]
        (keys, values), rows = states, query.unflatten(1, (states[0].shape[1], -1)) * scale
        own = self._table[:, None], torch.arange(keys.shape[1], device=keys.device)[:, None]  # [paths, kv_heads, depth]
        of_header = torch.einsum("pgrw,kgw->pgrk", rows, keys[self._header])
        of_table = rows @ keys[own].mT
        scores = torch.cat([of_header, of_table], 3).masked_fill_(self._hidden[window], -torch.inf)
        of_header, of_table = scores.softmax(3).tensor_split([len(self._header)], 3)
        output = torch.einsum("pgrk,kgw->pgrw", of_header, values[self._header])
        return (output + of_table @ values[own]).flatten(1, 2)


def padded(paths: Sequence[Sequence[int]], depth: int) -> np.ndarray:
    table = np.full((len(paths), depth), -1)
    for row, path in zip(table, paths, strict=True):
        row[: len(path)] = path
    return table
