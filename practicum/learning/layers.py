"""Quicker forms of a stock model's layers, for the length of an update.

A CPU adds each weight's gradient where it is kept, where autograd would first make a copy for each micro-batch. A GPU
runs the element-wise work as compiled kernels. ZeRO learns of gradients through autograd's hooks, and stage 3 of each
layer's call, so it gets neither form that would hide those.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache, partial
from typing import Any

import torch

from practicum.policy.layouts import embedding_forwards, linear_layers, product, replaced_forwards


def training_layers(model: Any, dtype: torch.dtype, zero: int) -> AbstractContextManager[None]:
    if model.device.type == "cpu":
        return nullcontext() if zero else _gradients_in_place(model, dtype)
    return nullcontext() if zero == 3 else compiled_layers(model)


def compiled_layers(model: Any) -> AbstractContextManager[None]:
    layers = [layer for layer in model.modules() if type(layer).__name__.endswith(("RMSNorm", "MLP"))]
    return replaced_forwards({layer: partial(_compiled(type(layer).forward), layer) for layer in layers})


@cache
def _compiled(forward: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
    return torch.compile(forward, dynamic=True)


@contextmanager
def _gradients_in_place(model: Any, dtype: torch.dtype) -> Iterator[None]:
    forwards = embedding_forwards(model, dtype)
    for layer in linear_layers(model):
        forwards[layer] = partial(_forward, layer, layer.weight.detach().to(dtype))
    embedding = model.get_input_embeddings()
    if embedding.weight.requires_grad and embedding.weight.grad is None:
        embedding.weight.grad = torch.zeros_like(embedding.weight)
    embedding.sparse = True  # only the rows that were looked up are then added
    try:
        with replaced_forwards(forwards):
            yield
    finally:
        embedding.sparse = False


def _forward(layer: torch.nn.Linear, converted: torch.Tensor, inputs: torch.Tensor) -> torch.Tensor:
    return _Linear.apply(inputs.to(converted.dtype), layer.weight, layer.bias, converted)


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, inputs: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None, converted: torch.Tensor
    ) -> Any:
        context.weight, context.converted = weight, converted
        context.save_for_backward(inputs if context.needs_input_grad[1] else None)
        return product(inputs, converted, None if bias is None else bias.to(converted.dtype))

    @staticmethod
    def backward(context: Any, *upstream: torch.Tensor) -> Any:
        weight, outer = context.weight, upstream[0].flatten(0, -2)
        if context.needs_input_grad[1]:
            _add_product(weight, outer.t(), context.saved_tensors[0].flatten(0, -2))
        of_bias = outer.sum(0, dtype=weight.dtype) if context.needs_input_grad[2] else None
        return product(upstream[0], context.converted.t()), None, of_bias, None


def _add_product(weight: torch.Tensor, left: torch.Tensor, right: torch.Tensor) -> None:
    if weight.grad is None:
        weight.grad = left.mm(right).float()
    elif right.dtype == weight.dtype:
        weight.grad.addmm_(left, right)
    else:
        weight.grad.add_(left.mm(right))
