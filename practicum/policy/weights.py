"""A model's weights as whole tensors, though ZeRO-3 has split them or LoRA has added to them.

With several ranks, all of them must call these, and only the first gets the tensors.
"""

import json
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import torch

from practicum.errors import PracticumError
from practicum.settings import Lora

Weights = dict[str, torch.Tensor]


def is_first_rank() -> bool:
    return not torch.distributed.is_initialized() or torch.distributed.get_rank() == 0


def add_adapter(model: Any, config: Lora, seed: int) -> Any:
    """Changes the model in place, and returns peft's handle on it."""
    import peft

    head = model.get_output_embeddings()
    layers = [name for name, layer in model.named_modules() if type(layer) is torch.nn.Linear and layer is not head]
    kinds = sorted({name.rpartition(".")[2] for name in layers})
    if unknown := set(config.modules) - set(kinds):
        raise PracticumError(f"learner.lora.modules names {min(unknown)}. This model has: {', '.join(kinds)}.")
    options = peft.LoraConfig(r=config.rank, lora_alpha=config.alpha, target_modules=config.modules or kinds)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        return peft.get_peft_model(model, options).eval()


def gathered(weights: Iterable[torch.Tensor], changing: bool = False) -> AbstractContextManager[Any]:
    if not (split := [weight for weight in weights if hasattr(weight, "ds_id")]):
        return nullcontext()
    import deepspeed

    return deepspeed.zero.GatheredParameters(split, modifier_rank=0 if changing else None)


@torch.no_grad()
def trained_weights(model: Any) -> Weights:
    return _copies(((name, weight) for name, weight in model.named_parameters() if weight.requires_grad), torch.float32)


@torch.no_grad()
def set_weights(model: Any, weights: Any) -> None:
    """From an open safetensors file."""
    for name in weights.keys():  # noqa: SIM118
        with gathered([weight := model.get_parameter(name)], changing=True):
            weight.copy_(weights.get_tensor(name))


@torch.no_grad()
def plain_weights(model: Any, dtype: torch.dtype, merged: bool) -> Weights:
    """Under the names of a model with no adapter. The model is left as it is, so nothing can be merged twice."""
    named = model.state_dict(keep_vars=True).items()
    weights = _copies(((name.replace(".base_layer", ""), each) for name, each in named if ".lora_" not in name), dtype)
    for name, layer in model.named_modules():
        if merged and hasattr(layer, "get_delta_weight"):
            with gathered(weight for weight in layer.parameters() if weight.requires_grad):
                if weights:
                    weights[f"{name}.weight"] += layer.get_delta_weight("default").cpu()
    return weights


def save_untied(model: Any, weights: Weights, folder: Path) -> None:
    """With tied embeddings, a vLLM server on a CPU accepts new weights and keeps its old output head."""
    head = next(name for name, layer in model.named_modules() if layer is model.get_output_embeddings())
    model.save_pretrained(folder, state_dict=weights | {f"{head}.weight": weights[f"{head}.weight"].clone()})
    config = json.loads((folder / "config.json").read_bytes())
    (folder / "config.json").write_text(json.dumps(config | {"tie_word_embeddings": False}))


def _copies(named: Iterable[tuple[str, torch.Tensor]], dtype: torch.dtype) -> Weights:
    weights, made = {}, dict[int, torch.Tensor]()
    for name, weight in named:
        with gathered([weight]):
            if is_first_rank():
                if id(weight) not in made:  # tied weights stay tied
                    made[id(weight)] = weight.to("cpu", dtype if weight.is_floating_point() else None, copy=True)
                weights[name] = made[id(weight)]
    return weights
