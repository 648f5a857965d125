"""Keeps ranks with unequal work in step. Under ZeRO 2 each backward pass is a collective, and under 3 each pass is."""

from collections.abc import Callable
from enum import IntEnum

import torch
from torch.distributed import ReduceOp


class Pass(IntEnum):
    """Where ranks want different ones, the highest goes first, as the passes without a gradient are the cheap ones."""

    NONE = 0
    TRAINING = 1
    FORWARD = 2
    REFERENCE = 3


class Lockstep:
    def __init__(self, zero: int, device: torch.device, filler: Callable[[Pass], None]) -> None:
        """`filler` makes a pass of that kind which adds nothing to the gradient."""
        self._device, self._filler = device, filler
        several = zero >= 2 and torch.distributed.get_world_size() > 1
        self._collective = () if not several else (Pass.NONE, Pass.TRAINING) if zero == 2 else tuple(Pass)

    def before(self, wanted: Pass) -> None:
        """Returns when it is time for this pass. For NONE, that is when no rank has any left."""
        while wanted in self._collective:
            torch.distributed.all_reduce(chosen := torch.tensor(int(wanted), device=self._device), ReduceOp.MAX)
            if chosen == wanted:
                return
            self._filler(Pass(int(chosen)))
