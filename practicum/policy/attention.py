"""Runs a stock transformers model on a prefix tree, through its attention interface."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from practicum.errors import PracticumError
from practicum.policy.tree import TreePass

TREE_ATTENTION = "practicum_tree"


class KeyValueCache:
    """Keys and values by layer and tree node."""

    def __init__(self) -> None:
        self._layers: dict[int, list[torch.Tensor]] = {}
        self._nodes = torch.empty(0)
        self._capacity = 0

    def aim_at(self, nodes: torch.Tensor, capacity: int) -> None:
        self._nodes, self._capacity = nodes, capacity

    def update(self, layer: int, *states: torch.Tensor) -> list[torch.Tensor]:
        stores = self._layers.setdefault(layer, [state[:0] for state in states])
        for index, state in enumerate(states):
            if len(stores[index]) < self._capacity:
                grown = state.new_empty(self._capacity + max(1024, self._capacity // 4), *state.shape[1:])
                grown[: len(stores[index])] = stores[index]
                stores[index] = grown
            stores[index].index_copy_(0, self._nodes, state)
        return stores


def tree_logits(
    model: Callable[..., Any], tree: TreePass, rows: Sequence[int], cache: KeyValueCache | None = None
) -> torch.Tensor:
    """[len(rows), vocabulary] in fp32. Without a cache, the pass must hold every node, in numbered order."""
    output = model(
        input_ids=tree.tokens,
        position_ids=tree.positions,
        logits_to_keep=torch.tensor(rows, device=tree.tokens.device),
        use_cache=False,
        tree=tree,
        tree_cache=cache,
    )
    return output.logits[0].float()


def _attend(
    module: torch.nn.Module,
    query: torch.Tensor,  # [1, heads, tokens, width]
    key: torch.Tensor,  # [1, kv_heads, tokens, width]
    value: torch.Tensor,
    attention_mask: None,
    *,
    tree: TreePass,
    tree_cache: KeyValueCache | None,
    scaling: float | None = None,
    sliding_window: int | None = None,
    **options: Any,
) -> tuple[torch.Tensor, None]:
    if options.get("softcap") is not None or options.get("s_aux") is not None:
        raise PracticumError("This model caps its attention scores or has attention sinks. Set model.name to another.")
    kv_heads, width = key.shape[1], query.shape[-1]
    repeats = query.shape[1] // kv_heads
    stored = torch.float32 if tree_cache and value.is_cpu else value.dtype
    states = [state[0].transpose(0, 1).to(stored).contiguous() for state in (key, value)]
    if tree_cache:
        states = tree_cache.update(id(module), *states)
    # Heads that share keys are folded into the query axis: fewer, larger products, and no repeated keys.
    folded = query.unflatten(1, (kv_heads, repeats)).transpose(2, 3).reshape(1, kv_heads, -1, width)
    blocks = []
    if tree.steps:
        stepping, folded = folded.tensor_split([tree.steps.count * repeats], dim=2)
        with torch.autocast("cpu", enabled=False):
            scaled = stepping[0].float() * (scaling or width**-0.5)
            blocks.append(tree.steps.attend(scaled, states[0], states[1], sliding_window)[None].to(value.dtype))
    if tree.key_counts:
        keys, values = (state.index_select(0, tree.keys).to(value.dtype).split(tree.key_counts) for state in states)
        queries = folded.to(value.dtype).split([count * repeats for count in tree.query_counts], dim=2)
        masks = tree.masks(sliding_window, repeats, value.dtype)
        blocks += [
            scaled_dot_product_attention(q, k.transpose(0, 1)[None], v.transpose(0, 1)[None], mask, scale=scaling)
            for q, k, v, mask in zip(queries, keys, values, masks, strict=True)
        ]
    output = torch.cat(blocks, dim=2).unflatten(2, (-1, repeats)).transpose(1, 2)
    return output.flatten(2, 3), None  # [1, tokens, heads, width]


AttentionInterface.register(TREE_ATTENTION, _attend)
