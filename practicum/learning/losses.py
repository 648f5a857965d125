"""Losses as per-token terms. The learner sums them and divides by the whole update's token count."""

from collections.abc import Callable
from dataclasses import dataclass

import torch


@dataclass(frozen=True)
class Tokens:
    """One entry for each trained token."""

    logprobs: torch.Tensor
    sampled_logprobs: torch.Tensor
    advantages: torch.Tensor
    reference_logprobs: torch.Tensor | None = None


# Per-token values by name. `loss` is minimised, and the others are reported.
Loss = Callable[[Tokens], dict[str, torch.Tensor]]


def likelihood(tokens: Tokens) -> dict[str, torch.Tensor]:
    return {"loss": -tokens.logprobs}


@dataclass(frozen=True)
class ClippedPolicyGradient:
    """PPO's objective with DAPO's separate upper bound. The old probabilities are the sampler's own."""

    clip_low: float
    clip_high: float
    kl_weight: float = 0

    def __call__(self, tokens: Tokens) -> dict[str, torch.Tensor]:
        log_ratio = tokens.logprobs - tokens.sampled_logprobs
        ratio = log_ratio.exp()
        plain = ratio * tokens.advantages
        clipped = ratio.clamp(1 - self.clip_low, 1 + self.clip_high) * tokens.advantages
        terms = {"loss": -torch.minimum(plain, clipped), "clipped": clipped < plain, "sampler_gap": log_ratio.abs()}
        if tokens.reference_logprobs is not None:
            drift = tokens.reference_logprobs - tokens.logprobs
            terms["kl"] = drift.exp() - drift - 1
            terms["loss"] = terms["loss"] + self.kl_weight * terms["kl"]
        return terms
