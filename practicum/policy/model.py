"""Loads and exports a policy: a Hugging Face causal language model and its chat format."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers

from practicum.errors import PracticumError
from practicum.files import replacing
from practicum.policy.attention import TREE_ATTENTION, TreePass, tree_logits
from practicum.policy.chat import Chat
from practicum.policy.hardware import Budget, autocast, best_device, budget_for, compute_dtype, keep_freed_memory
from practicum.policy.source import weights_folder
from practicum.policy.tree import Branch, Outline
from practicum.records import Tool


@dataclass
class Policy:
    model: Any  # its weights are fp32, whatever `dtype` is
    chat: Chat
    dtype: torch.dtype  # of matrix products
    budget: Budget
    version: int = 0  # updates since it was loaded

    @property
    def context_length(self) -> int:
        return int(getattr(self.model.config, "max_position_embeddings", 2**31))

    def autocast(self) -> torch.autocast:
        return autocast(self.model.device, self.dtype)

    def export(self, folder: Path) -> None:
        """A plain Hugging Face folder. It stays fp32, as bf16 would round away much of what RL changed."""
        self.model.generation_config.eos_token_id = self.chat.end_of_turn
        with replacing(folder) as draft:
            self.model.save_pretrained(draft)
            self.chat.tokenizer.save_pretrained(draft)


def load_policy(folder: Path, tools: list[Tool], precision: str) -> Policy:
    keep_freed_memory()
    transformers.logging.disable_progress_bar()
    source, device = weights_folder(folder), best_device()
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(source)
        model: Any = transformers.AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32)
    except (OSError, ValueError) as error:
        raise PracticumError(f"Cannot load a causal language model from {source}: {error}\nCheck model.name.") from None
    model.to(device).eval()  # dropout would set the learner's probabilities apart from the sampler's
    use_tree_attention(model)
    dtype = compute_dtype(precision, device)
    return Policy(model, Chat(tokenizer, tools), dtype, budget_for(model, dtype))


@torch.no_grad()
def use_tree_attention(model: Any) -> None:
    """Refuses a model that mixes tokens outside attention, since its branches would see each other."""
    expected = model(input_ids=torch.tensor([[5, 6, 9, 10]], device=model.device)).logits[0, -1]
    model.set_attn_implementation(TREE_ATTENTION)
    tree = TreePass(Outline([Branch([5, 6, 7, 8], 4), Branch([5, 6, 9, 10], 4)]), model.device)
    try:
        actual = tree_logits(model, tree, torch.tensor([5], device=model.device))[0]
        exact = torch.allclose(actual, expected, atol=1e-3, rtol=1e-3)
    except TypeError:  # it does not pass its keyword arguments on to attention
        exact = False
    if not exact:
        raise PracticumError(
            f"{type(model).__name__} cannot run exactly on a prefix tree. Set model.name to a plain attention model."
        )
