"""Picks the sampler for a model in this process."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import torch

from practicum.policy.model import Policy
from practicum.rollout.dialogues import Dialogue, Sampler, Stream, T
from practicum.rollout.draws import draw
from practicum.rollout.sampler import TreeSampler


def local_sampler(policy: Policy, concurrent: int, retains: bool = False) -> Sampler:
    return TreeSampler(policy, concurrent, retains) if policy.on_tree else RowSampler(policy)


@dataclass
class RowSampler:
    """One dialogue at a time, on the model's own cache, for a model that cannot run on a tree."""

    policy: Policy

    def run(self, dialogues: Iterable[Dialogue[T]]) -> Iterator[T]:
        for stream in map(Stream, dialogues):
            while not stream.ended:
                self._reply(stream)
            yield stream.result

    def _reply(self, stream: Stream[T]) -> None:
        """Each turn starts afresh, as a recurrent layer's cache may not take several tokens at once."""
        model, new, cache = self.policy.model, stream.tokens, None
        while True:
            with torch.inference_mode(), self.policy.autocast():
                tokens = torch.tensor([new], device=model.device)
                output = model(input_ids=tokens, cache=cache, use_cache=True, logits_to_keep=1)
                (token,), (logprob,) = draw(output.logits[0], [0], [stream.request.temperature], stream.uniforms(1))
            if (taken := stream.take(token, logprob, output.logits[0], 0, self.policy)) is None:
                return
            new, cache = [taken], output.cache
