"""Turns logits and uniform numbers into tokens, by the inverse of the cumulative distribution."""

from collections.abc import Sequence

import numpy as np
import torch
from torch.nn.functional import pad

from practicum.errors import Diverged

_BUCKET = 128  # tokens. A draw finds its bucket, then its token, so no running sum spans the vocabulary
_CHUNK_VALUES = {"cpu": 2**19, "cuda": 2**28}


def draw(
    logits: torch.Tensor, rows: Sequence[int], temperatures: Sequence[float], uniforms: Sequence[float]
) -> tuple[list[int], list[float]]:
    """A token and its log-probability for each entry. Temperature 0 is greedy, and scored at temperature 1."""
    if missing := -logits.shape[1] % _BUCKET:
        logits = pad(logits, (0, missing), value=-torch.inf)
    buckets, device = logits.unflatten(1, (-1, _BUCKET)), logits.device
    peaks, best = buckets.amax(2).float().max(1)
    if not peaks.isfinite().all():
        raise Diverged("the model's outputs are not finite")
    tokens, logprobs = np.empty(len(rows), int), np.empty(len(rows))
    for temperature in set(temperatures):
        heat, entries = temperature or 1, np.flatnonzero(np.equal(temperatures, temperature))
        row = torch.tensor(np.take(rows, entries), device=device)
        chunks = buckets.split(max(1, _CHUNK_VALUES[device.type] // (len(logits) * _BUCKET)), 1)
        masses = torch.cat([(chunk - peaks[:, None, None]).div_(heat).exp_().sum(2) for chunk in chunks], 1)[
            row
        ].double()
        shares = torch.tensor(np.take(uniforms, entries), device=device)
        bucket, shares = _locate(masses, shares) if temperature else (best[row], shares)
        scores = (buckets[row, bucket] - peaks[row, None]) / heat
        place = _locate(scores.exp().double(), shares)[0] if temperature else scores.argmax(1)
        tokens[entries] = (bucket * _BUCKET + place).cpu().numpy()
        logprobs[entries] = (scores.gather(1, place[:, None])[:, 0] - masses.sum(1).log()).float().cpu().numpy()
    return tokens.tolist(), logprobs.tolist()


def _locate(masses: torch.Tensor, shares: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """For each row, the entry that holds this share of its total, in (0, 1], and the share of that entry's own mass."""
    running = masses.cumsum(1)
    point = shares[:, None] * running[:, -1:]
    entry = torch.searchsorted(running, point).clamp_(max=masses.shape[1] - 1)
    return entry[:, 0], (1 - (running.gather(1, entry) - point) / masses.gather(1, entry)).clamp_(1e-12, 1)[:, 0]
