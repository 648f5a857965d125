"""The device and precision to compute with, and how much work to give it at once."""

import ctypes
import os
import platform
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@dataclass(frozen=True)
class Budget:
    """Sizes in tokens. They follow from the model and the machine, never from what is free, so that runs repeat."""

    pass_tokens: int  # new in one sampling pass
    idle_tokens: int  # that take as long to compute as a pass takes with none
    cached_tokens: int  # whose keys and values the sampler may hold
    micro_batch_tokens: int
    replay: bool  # whether decoding passes are padded to fixed shapes, for CUDA graphs


def best_device() -> torch.device:
    return torch.device("cuda", torch.cuda.current_device()) if torch.cuda.is_available() else torch.device("cpu")


def visible_gpus() -> list[Any]:
    """As another process's CUDA_VISIBLE_DEVICES must name them."""
    named = os.environ.get("CUDA_VISIBLE_DEVICES")
    return list(named.split(",") if named else range(torch.cuda.device_count()))


def compute_dtype(precision: str, device: torch.device) -> torch.dtype:
    if precision == "auto":
        # Emulated bf16 is far slower than fp32.
        cuda = device.type == "cuda"
        native = (
            torch.cuda.is_bf16_supported(including_emulation=False) if cuda else torch.cpu._is_avx512_bf16_supported()
        )
        precision = "bf16" if native else "fp32"
    return torch.bfloat16 if precision == "bf16" else torch.float32


def training_bytes(model: Any, zero: int = 0, offload: str = "none", ranks: int = 1) -> int:
    """On each rank's device: the weights and a bf16 copy, and for the trained ones a gradient and Adam's moments."""
    weights = 0.0 if offload == "weights" else 4 / (ranks if zero == 3 else 1)
    gradient = 4 / (ranks if zero >= 2 else 1)
    # ZeRO keeps its own copy of the weights beside the moments.
    optimiser = 0.0 if offload != "none" else 12 / ranks if zero else 8
    copy = 0 if zero == 3 else 2
    return int((weights + copy) * model.num_parameters() + (gradient + optimiser) * model.num_parameters(True))


def budget_for(model: Any, dtype: torch.dtype, held_bytes: int | None = None) -> Budget:
    config, on_cpu = model.config.get_text_config(), (device := best_device()).type == "cpu"
    spare = max(total_memory(device) - (held_bytes or training_bytes(model)), 2**30)
    heads = config.num_attention_heads
    width = getattr(config, "head_dim", None) or config.hidden_size // heads
    kv_width = width * (getattr(config, "num_key_value_heads", None) or heads)
    cached_bytes = 2 * config.num_hidden_layers * kv_width * (4 if on_cpu else dtype.itemsize)
    # What the backward pass needs of a token: a few values for each output of a linear layer, and its logits.
    outputs = sum(module.out_features for module in model.modules() if isinstance(module, torch.nn.Linear))
    trained_bytes = outputs * (6 + dtype.itemsize)
    enough = 16384 if not on_cpu else 768 if dtype == torch.float32 else 1024  # more would cost memory, to gain little
    # A held prefix can take as much again.
    micro_batch = min(enough, max(64, int(0.4 * spare / trained_bytes) // 64 * 64))
    pass_tokens, idle_tokens = (8192, 256) if not on_cpu else (512, 32 if dtype == torch.float32 else 80)
    return Budget(pass_tokens, idle_tokens, spare // 4 // cached_bytes, micro_batch, replay=not on_cpu)


def total_memory(device: torch.device) -> int:
    if device.type == "cuda":
        return int(torch.cuda.get_device_properties(device).total_memory)
    limits = [path.read_text().strip() for path in map(Path, _CONTAINER_LIMITS) if path.exists()]
    return min(
        [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *(int(limit) for limit in limits if limit.isdigit())]
    )


def autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=dtype == torch.bfloat16)


def keep_freed_memory() -> None:
    """glibc returns each large tensor to the kernel, and the next one pays for its pages again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
