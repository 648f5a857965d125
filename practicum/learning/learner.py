"""Updates a policy from samples under any per-token loss."""

import copy
import math
from collections import defaultdict
from collections.abc import Sequence

import torch

from practicum.errors import Diverged
from practicum.learning.engine import build_engine
from practicum.learning.losses import Loss, Tokens
from practicum.learning.samples import MicroBatch, Sample, micro_batches
from practicum.policy.model import Policy

_MAX_GRADIENT_NORM = 1.0


class Learner:
    def __init__(self, policy: Policy, micro_batch_tokens: int, keep_reference: bool = False) -> None:
        self.policy, self.micro_batch_tokens = policy, micro_batch_tokens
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
        count = sum(len(sample.targets) for sample in samples)
        if not count:
            raise ValueError("An update needs at least one trained token")
        metrics: dict[str, float] = defaultdict(float)
        for batch in micro_batches(samples, self.micro_batch_tokens):
            terms = loss(self._tokens(batch, temperature))
            self.engine.backward(terms["loss"].sum() / count)
            for name, values in terms.items():
                metrics[name] += values.sum().item() / count
            metrics["distinct_tokens"] += batch.distinct_tokens
        return dict(metrics)

    def _tokens(self, batch: MicroBatch, temperature: float) -> Tokens:
        device, reference = self.policy.model.device, None
        if self.reference is not None:
            with torch.no_grad(), self.policy.autocast():
                reference = batch.logprobs(self.reference, device, temperature)
        return Tokens(
            batch.logprobs(self.engine, device, temperature),
            torch.tensor([value for sample in batch.samples for value in sample.sampled_logprobs], device=device),
            torch.tensor([sample.advantage for sample in batch.samples for _ in sample.targets], device=device),
            reference,
        )
