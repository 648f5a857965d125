"""Runs a stock transformers model on a prefix tree, through its attention interface."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import torch
from torch.nn.functional import pad
from transformers import AttentionInterface

from practicum.policy.blocks import Blocks
from practicum.policy.layouts import padding
from practicum.policy.tree import Branch, Outline

TREE_ATTENTION = "practicum_tree"
States = dict[torch.nn.Module, list[torch.Tensor]]  # each layer's keys and values, as [tokens, kv_heads, width]


class Pass(Protocol):
    """One forward pass: its tokens, and what each of them attends to."""

    tokens: torch.Tensor
    positions: torch.Tensor

    def attend(
        self, layer: torch.nn.Module, query: torch.Tensor, states: list[torch.Tensor], scale: float, window: int | None
    ) -> torch.Tensor:
        """The query and the result are [tokens, heads, width]. `states` are this pass's own keys and values."""


class Kernel(Protocol):
    def attend(
        self, query: torch.Tensor, states: Sequence[torch.Tensor], scale: float, window: int | None
    ) -> torch.Tensor: ...


def kernel_for(outline: Outline, device: torch.device) -> Kernel:
    if device.type == "cpu":
        return Blocks(outline)
    from practicum.policy.flex import Flex  # it loads the compiler

    return Flex(outline)


class TreePass:
    """Computes every node of an outline, after the pieces of a prefix that earlier passes computed."""

    def __init__(self, outline: Outline, device: torch.device, prefix: Sequence[States] = ()) -> None:
        self.tokens, self.positions = (torch.tensor(ids, device=device) for ids in (outline.tokens, outline.positions))
        self.states: States = {}
        self._kernel, self._prefix = kernel_for(outline, device), prefix

    def attend(
        self, layer: torch.nn.Module, query: torch.Tensor, states: list[torch.Tensor], scale: float, window: int | None
    ) -> torch.Tensor:
        self.states[layer] = states = [state.contiguous() for state in states]
        earlier = [state for piece in self._prefix for state in piece[layer]]
        return self._kernel.attend(query, [*earlier, *states], scale, window)


def tree_logits(model: Callable[..., Any], tree: Pass, rows: torch.Tensor) -> torch.Tensor:
    """[rows, vocabulary], perhaps with rows of padding after them. The output head runs on those alone."""
    tokens, positions, rows = (
        pad(ids, (0, padding(len(ids), ids.device))) for ids in (tree.tokens, tree.positions, rows)
    )
    output = model(
        input_ids=tokens[None], position_ids=positions[None], logits_to_keep=rows, use_cache=False, tree=tree
    )
    return output.logits.squeeze(0)


def row_logits(model: Callable[..., Any], path: Pass, rows: torch.Tensor) -> torch.Tensor:
    """The same for a tree of one path, with the model's own attention."""
    return model(input_ids=path.tokens[None], logits_to_keep=rows, use_cache=False).logits.squeeze(0)


@torch.no_grad()
def use_tree_attention(model: Any) -> bool:
    """False for a model that mixes tokens outside attention, since its branches would see each other."""
    expected = model(input_ids=torch.tensor([[5, 6, 9, 10]], device=model.device)).logits[0, -1]
    stock = model.config._attn_implementation
    model.set_attn_implementation(TREE_ATTENTION)
    tree = TreePass(Outline([Branch([5, 6, 7, 8], 4), Branch([5, 6, 9, 10], 4)]), model.device)
    try:
        actual = tree_logits(model, tree, torch.tensor([5], device=model.device))[0]
        if torch.allclose(actual, expected, atol=1e-3, rtol=1e-3) and not _has_recurrent_layers(model):
            return True
    except TypeError:  # it does not pass its keyword arguments on to attention
        pass
    except _OwnScores:
        stock = "eager"  # the fused kernels drop a cap
    model.set_attn_implementation(stock)
    return False


def _has_recurrent_layers(model: Any) -> bool:
    """Their effect on so short a probe can be too small to see."""
    kinds = getattr(model.config.get_text_config(), "layer_types", None) or []
    return not set(kinds) <= {"full_attention", "sliding_attention"}


class _OwnScores(Exception):
    """The model caps its attention scores, or has attention sinks."""


def _attend(
    module: torch.nn.Module,
    query: torch.Tensor,  # [1, heads, tokens, width]
    key: torch.Tensor,  # [1, kv_heads, tokens, width]
    value: torch.Tensor,
    attention_mask: None,
    *,
    tree: Pass,
    scaling: float | None = None,
    sliding_window: int | None = None,
    **options: Any,
) -> tuple[torch.Tensor, None]:
    if options.get("softcap") is not None or options.get("s_aux") is not None:
        raise _OwnScores
    dtype = torch.float32 if value.is_cpu else value.dtype
    count, padded = len(tree.tokens), query.shape[2]
    query, *states = (each.squeeze(0).transpose(0, 1)[:count].to(dtype) for each in (query, key, value))
    with torch.autocast(value.device.type, enabled=False):
        output = tree.attend(module, query, states, scaling or query.shape[-1] ** -0.5, sliding_window)
    if padded > count:
        output = pad(output, (0, 0, 0, 0, 0, padded - count))
    return output[None].to(value.dtype), None


AttentionInterface.register(TREE_ATTENTION, _attend)
