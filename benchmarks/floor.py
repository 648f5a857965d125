"""The least time that some work could take here: its arithmetic and its traffic, at this machine's measured rates."""

import time
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
import torch

from practicum.learning.micro_batches import MicroBatch
from practicum.learning.samples import Sample
from practicum.policy.hardware import best_device
from practicum.policy.layouts import linear_layers

_ADAM_BYTES = 28  # for each weight: it and its two moments read and written, and its gradient read


@cache
def matrix_rate(dtype: torch.dtype) -> float:
    """Operations a second, in a large product."""
    size = 8192 if best_device().type == "cuda" else 1024
    first, second = torch.randn(2, size, size, dtype=dtype, device=best_device())
    return 2 * size**3 / _best_seconds(lambda: first @ second.T)


@cache
def bandwidth() -> float:
    """Bytes a second, read from more memory than a processor's cache holds."""
    values = torch.ones(2**26, device=best_device())
    return values.nbytes / _best_seconds(values.sum)


def rates(dtype: torch.dtype) -> dict[str, float]:
    return {"matrix_gflops": matrix_rate(dtype) / 1e9, "bandwidth_gb": bandwidth() / 1e9}


def forward_operations(model: Any, samples: Sequence[Sample]) -> float:
    """Each distinct token once, attending to its own path; the output head only where a token is predicted."""
    outline, config, head = MicroBatch(samples).outline, model.config, model.get_output_embeddings().weight.numel()
    predicting = {node for s, path in zip(samples, outline.paths, strict=True) for node in path[np.add(s.targets, -1)]}
    body = sum(layer.weight.numel() for layer in linear_layers(model)) - head
    per_key = 2 * config.num_hidden_layers * config.num_attention_heads * config.head_dim
    return 2.0 * (body * len(outline.tokens) + head * len(predicting) + per_key * int((outline.positions + 1).sum()))


def sampling_floor(model: Any, dtype: torch.dtype, samples: Sequence[Sample]) -> float:
    """The arithmetic, or one read of the weights for each token of the longest episode if that takes longer."""
    reads = max(len(sample.targets) for sample in samples) * model.num_parameters() * dtype.itemsize
    return max(forward_operations(model, samples) / matrix_rate(dtype), reads / bandwidth())


def update_floor(model: Any, dtype: torch.dtype, samples: Sequence[Sample]) -> float:
    arithmetic = 3 * forward_operations(model, samples) / matrix_rate(dtype)
    return arithmetic + _ADAM_BYTES * model.num_parameters() / bandwidth()


def now() -> float:
    """After the GPU has finished what it was given."""
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


def seconds_of(work: Callable[[], object]) -> float:
    started = now()
    work()
    return now() - started


def _best_seconds(work: Callable[[], object]) -> float:
    return min(seconds_of(work) for _ in range(20))
