"""The device and precision to compute with, and the CPU settings that make it quick."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import torch

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def compute_dtype(precision: str, device: torch.device) -> torch.dtype:
    if precision == "auto":
        # Emulated bf16 is far slower than fp32.
        cuda = device.type == "cuda"
        native = (
            torch.cuda.is_bf16_supported(including_emulation=False) if cuda else torch.cpu._is_avx512_bf16_supported()
        )
        precision = "bf16" if native else "fp32"
    return torch.bfloat16 if precision == "bf16" else torch.float32


def keep_freed_memory() -> None:
    """glibc returns each large tensor to the kernel, and the next one pays for its pages again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


@contextmanager
def packed_weights(model: torch.nn.Module, dtype: torch.dtype) -> Iterator[None]:
    """For inference: lays each weight out for oneDNN once, where a plain product would on every call.

    With the few rows of a decoding step, that halves the time.
    """
    usable = torch.backends.mkldnn.is_available() and platform.machine() == "x86_64"
    usable = usable and (dtype == torch.float32 or torch.ops.mkldnn._is_mkldnn_bf16_supported())
    layers = [m for m in model.modules() if usable and type(m) is torch.nn.Linear and m.weight.is_cpu]
    try:
        for layer in layers:
            weight = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach().to(dtype), 64)
            bias = None if layer.bias is None else layer.bias.detach().to(dtype)
            vars(layer)["forward"] = partial(_packed_linear, weight, bias)
        yield
    finally:
        for layer in layers:
            vars(layer).pop("forward", None)


def _packed_linear(weight: torch.Tensor, bias: torch.Tensor | None, inputs: torch.Tensor) -> torch.Tensor:
    return torch.ops.mkldnn._linear_pointwise(inputs.to(weight.dtype), weight, bias, "none", [], "")
