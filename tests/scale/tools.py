"""What the ranks of the tests import."""

import torch

from practicum.learning.learner import Learner
from practicum.policy.model import load_policy


class Rebuilt:
    """Lets one launch try many settings. It is SGD, as Adam would hide an error of scale."""

    def rebuild(self, folder, tools, config, precision="fp32", sgd=True):
        import deepspeed  # noqa: F401  It subclasses AdamW as it loads.

        adam, torch.optim.AdamW = torch.optim.AdamW, _sgd if sgd else torch.optim.AdamW
        try:
            policy = load_policy(folder, tools, precision, config.lora, 0, config.zero == 3)
            self._learner = Learner(policy, 64, True, config)
        finally:
            torch.optim.AdamW = adam

    def __getattr__(self, name):
        return getattr(self._learner, name)


def _sgd(weights, **_):
    from deepspeed.runtime.zero.utils import ZERO_SUPPORTED_OPTIMIZERS

    ZERO_SUPPORTED_OPTIMIZERS.append(torch.optim.SGD)
    return torch.optim.SGD(weights)
