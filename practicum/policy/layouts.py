"""Linear layers for a few hundred rows or fewer: each takes the form that its matrix library is best at."""

import platform
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch.nn.functional import linear

Forward = Callable[[torch.Tensor], torch.Tensor]
_TILE = 16  # MKL takes as long over the rows that are left over as over one or two whole tiles


def padding(rows: int, device: torch.device) -> int:
    """The rows to add, to make a product quicker."""
    if device.type != "cpu" or rows <= 4:
        return 0
    return -rows % (_TILE if rows > _TILE // 2 else _TILE // 2)


def product(inputs: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
    """As `linear`. In fp32 on a CPU it takes the transposed product, so the result is laid out by columns.

    MKL then streams the weights as they lie, where it would repack them on each call.
    """
    if not weight.is_cpu or weight.dtype != torch.float32:
        return linear(inputs.to(weight.dtype), weight, bias)
    columns = inputs.reshape(-1, inputs.shape[-1]).t()
    result = weight.mm(columns) if bias is None else torch.addmm(bias[:, None], weight, columns)
    return result.t().view(*inputs.shape[:-1], len(weight))


def embedding_forwards(model: Any, dtype: torch.dtype) -> dict[torch.nn.Module, Forward]:
    """Starts the residual stream in the layout of the products that are added to it."""
    if dtype != torch.float32 or model.device.type != "cpu":
        return {}
    embedding = model.get_input_embeddings()
    return {embedding: lambda tokens: type(embedding).forward(embedding, tokens).mT.contiguous().mT}


def linear_layers(model: torch.nn.Module) -> list[torch.nn.Linear]:
    return [module for module in model.modules() if type(module) is torch.nn.Linear]


@contextmanager
def replaced_forwards(forwards: Mapping[torch.nn.Module, Forward]) -> Iterator[None]:
    try:
        for layer, forward in forwards.items():
            vars(layer)["forward"] = forward
        yield
    finally:
        for layer in forwards:
            vars(layer).pop("forward", None)


def inference_forwards(model: Any, dtype: torch.dtype) -> dict[torch.nn.Module, Forward]:
    """They hold the weights as they are now, converted once."""
    packs = dtype == torch.bfloat16 and platform.machine() == "x86_64" and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    forwards = embedding_forwards(model, dtype)
    for layer in linear_layers(model):
        weight, bias = layer.weight.detach().to(dtype), None if layer.bias is None else layer.bias.detach().to(dtype)
        if packs and weight.is_cpu:
            forwards[layer] = partial(_packed, torch.ops.mkldnn._reorder_linear_weight(weight, 64), bias)
        else:
            forwards[layer] = partial(product, weight=weight, bias=bias)
    return forwards


def _packed(weight: torch.Tensor, bias: torch.Tensor | None, inputs: torch.Tensor) -> torch.Tensor:
    return torch.ops.mkldnn._linear_pointwise(inputs.to(weight.dtype), weight, bias, "none", [], "")
