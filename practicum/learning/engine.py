"""The DeepSpeed engine. In one process it needs no launcher, port or compiler."""

import logging
import os
import sys
from typing import Any

import torch
import torch.distributed

from practicum.policy.hardware import best_device
from practicum.settings import Learning

_MAX_GRADIENT_NORM = 1.0
_BUCKET_VALUES = {"cpu": 2**22, "cuda": 2**27}


def build_engine(model: Any, dtype: torch.dtype, config: Learning) -> Any:
    """On several ranks, their process group must exist. It puts the model on the device."""
    device = best_device()
    os.environ.setdefault("DS_ACCELERATOR", device.type)
    os.environ.setdefault("LOCAL_RANK", "0")
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    logging.disable(logging.WARNING)  # on a CPU it warns of missing GPU parts as it loads
    try:
        import deepspeed
    finally:
        logging.disable(logging.NOTSET)
    logging.getLogger("DeepSpeed").setLevel(logging.ERROR)
    # It would compile this for a minute, for messages that gloo can pass.
    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
    if not torch.distributed.is_initialized():
        store = torch.distributed.HashStore()
        torch.distributed.init_process_group(backend_for(device), store=store, rank=0, world_size=1)
    options = {
        "train_micro_batch_size_per_gpu": 1,
        "managed_gradient_accumulation": False,  # the number of micro-batches varies
        "gradient_clipping": _MAX_GRADIENT_NORM,
        # Autocast leaves weights, gradients and Adam's moments in fp32. With no module listed, so are their messages.
        "torch_autocast": {"enabled": dtype == torch.bfloat16, "dtype": "bfloat16", "lower_precision_safe_modules": []},
        "zero_optimization": _zero(config, device),
        "zero_force_ds_cpu_optimizer": False,  # torch's fused one needs no compiler
    }
    if config.zero == 3:  # weight by weight, so that the model never has to fit on one GPU
        deepspeed.zero.Init(module=model, config_dict_or_path=options, dtype=torch.float32)
        for module in model.modules():
            for name, buffer in module.named_buffers(recurse=False):
                setattr(module, name, buffer.to(device))
    else:
        model.to(device)
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    optimiser = torch.optim.AdamW(trained, betas=(0.9, 0.99), weight_decay=0, fused=True)
    engine, *_ = deepspeed.initialize(model=model, optimizer=optimiser, config=options)
    if not config.zero and torch.distributed.get_world_size() == 1:
        engine.enable_backward_allreduce = False  # it would only copy every gradient twice
    model.eval()
    return engine


def backend_for(device: torch.device) -> str:
    return "nccl" if device.type == "cuda" else "gloo"


def _zero(config: Learning, device: torch.device) -> dict[str, Any]:
    in_host = {"device": "cpu", "pin_memory": device.type == "cuda"}
    options: dict[str, Any] = {"stage": config.zero, "overlap_comm": False}
    options["reduce_bucket_size"] = _BUCKET_VALUES[device.type]
    if config.offload != "none":
        options["offload_optimizer"] = in_host
    if config.offload == "weights":
        options["offload_param"] = in_host
    return options
