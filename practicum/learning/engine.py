"""A one-process DeepSpeed engine that needs no launcher, port or compiler."""

import logging
import os
import sys
from typing import Any

import torch
import torch.distributed


def build_engine(model: Any, optimiser: torch.optim.Optimizer, dtype: torch.dtype, max_gradient_norm: float) -> Any:
    cuda = model.device.type == "cuda"
    os.environ.setdefault("DS_ACCELERATOR", model.device.type)
    os.environ.setdefault("LOCAL_RANK", "0")
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    logging.disable(logging.WARNING)  # on a CPU it warns of missing GPU parts as it loads
    try:
        import deepspeed
    finally:
        logging.disable(logging.NOTSET)
    logging.getLogger("DeepSpeed").setLevel(logging.ERROR)
    # It would compile this for a minute, to pass messages between ranks that do not exist.
    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
    if not torch.distributed.is_initialized():
        store = torch.distributed.HashStore()
        torch.distributed.init_process_group("nccl" if cuda else "gloo", store=store, rank=0, world_size=1)
    config = {
        "train_micro_batch_size_per_gpu": 1,
        "managed_gradient_accumulation": False,  # the number of micro-batches varies
        "gradient_clipping": max_gradient_norm,
        # Autocast leaves weights, gradients and Adam's moments in fp32.
        "torch_autocast": {"enabled": dtype == torch.bfloat16, "dtype": "bfloat16"},
    }
    engine, *_ = deepspeed.initialize(model=model, optimizer=optimiser, config=config)
    engine.enable_backward_allreduce = False  # with one rank it only copies every gradient twice
    return engine
