"""Updates a policy from samples under any per-token loss."""

import copy
import math
from collections.abc import Sequence

import torch

from practicum.errors import Diverged
from practicum.learning.engine import build_engine
from practicum.learning.gradient import Gradient
from practicum.learning.losses import Loss
from practicum.learning.samples import Sample
from practicum.policy.model import Policy

_MAX_GRADIENT_NORM = 1.0


class Learner:
    def __init__(self, policy: Policy, micro_batch_tokens: int | None = None, keep_reference: bool = False) -> None:
        self.policy, self.micro_batch_tokens = policy, micro_batch_tokens or policy.budget.micro_batch_tokens
        self.reference = copy.deepcopy(policy.model).requires_grad_(False) if keep_reference else None
        self.optimiser = torch.optim.AdamW(policy.model.parameters(), betas=(0.9, 0.99), weight_decay=0, fused=True)
        self.engine = build_engine(policy.model, self.optimiser, policy.dtype, _MAX_GRADIENT_NORM)
        policy.model.eval()

    def update(self, samples: Sequence[Sample], loss: Loss, rate: float, temperature: float = 1) -> dict[str, float]:
        metrics = self.accumulate(samples, loss, temperature)
        for group in self.optimiser.param_groups:
            group["lr"] = rate
        self.engine.step()
        self.policy.version += 1
        metrics["gradient_norm"] = float(self.engine.get_global_grad_norm())
        if not all(map(math.isfinite, metrics.values())):
            raise Diverged("the loss or its gradient is not finite")
        return metrics

    def accumulate(self, samples: Sequence[Sample], loss: Loss, temperature: float = 1) -> dict[str, float]:
        """Adds the gradient of the mean loss per trained token, however the samples divide into micro-batches."""
        gradient = Gradient(self.policy.model, self.policy.dtype, loss, temperature, self.reference, self.engine)
        return gradient.accumulate(samples, self.micro_batch_tokens)
