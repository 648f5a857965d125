"""A stage's steps: its own, then each run of `extra_steps`. Every span has its own rise and fall of the rate."""

from bisect import bisect_left
from itertools import accumulate

from practicum.settings import Optimiser


class Plan:
    """Steps count from 1. Adding a span changes nothing about the steps before it."""

    def __init__(self, config: Optimiser, own_steps: int) -> None:
        self._config, self._spans = config, [own_steps, *config.extra_steps]
        self.ends = list(accumulate(self._spans))
        self.steps = self.ends[-1]

    def spans_until(self, step: int) -> list[int]:
        return self._spans[: bisect_left(self.ends, step) + 1]

    def learning_rate(self, step: int) -> float:
        """Rises, holds and falls in straight lines."""
        *earlier, length = self.spans_until(step)
        done = step - 1 - sum(earlier)
        rising = (done + 1) / max(1, self._config.warmup_share * length)
        falling = (length - done) / max(1, self._config.decay_share * length)
        return self._config.learning_rate * min(1, rising, falling)
