"""Episodes as token sequences with their trained positions, packed into prefix trees."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import torch

from practicum.policy.attention import tree_logits
from practicum.policy.tree import Branch, PrefixTree, TreePass
from practicum.records import Call, Episode


@dataclass
class Sample:
    tokens: list[int] = field(default_factory=list)
    targets: list[int] = field(default_factory=list)  # positions in `tokens` that the agent wrote
    sampled_logprobs: list[float] = field(default_factory=list)  # one for each target; 0 where scripted
    advantage: float = 1.0


def samples_of(
    episode: Episode, advantage: float = 1, trained: Callable[[Call], bool] = lambda call: True
) -> list[Sample]:
    """Each trained token appears once, after exactly the context that it was sampled with."""
    contexts: list[list[int]] = []
    samples: list[Sample] = []
    for index, call in enumerate(episode.calls):
        context = ([] if call.extends is None else contexts[call.extends]) + call.added
        contexts.append(context + call.tokens)
        if call.extends != index - 1:
            samples.append(Sample(advantage=advantage))
        if trained(call):
            samples[-1].tokens = contexts[-1]
            samples[-1].targets += range(len(context), len(contexts[-1]))
            samples[-1].sampled_logprobs += call.logprobs or [0.0] * len(call.tokens)
    return [sample for sample in samples if sample.targets]


def without_settled_tail(sample: Sample, doubt: float) -> Sample:
    """Cuts off the last targets, for as long as their chances of having gone otherwise add up to less than `doubt`.

    A token's gradient on its logits is at most twice that chance. Most of an episode's end is all but certain,
    and the tool results before it then need no computing either.
    """
    kept = len(sample.targets)
    while kept > 1 and (doubt := doubt + math.expm1(sample.sampled_logprobs[kept - 1])) > 0:
        kept -= 1
    tokens = sample.tokens[: sample.targets[kept - 1] + 1]
    return Sample(tokens, sample.targets[:kept], sample.sampled_logprobs[:kept], sample.advantage)


class MicroBatch:
    """Samples that share one prefix tree. Per-token tensors list each sample's targets in turn."""

    def __init__(self) -> None:
        self.samples: list[Sample] = []
        self._tree = PrefixTree()
        self._branches: list[Branch] = []

    @property
    def distinct_tokens(self) -> int:
        return sum(branch.new for branch in self._branches)

    def add(self, sample: Sample, max_tokens: int) -> bool:
        """False if it does not fit; nothing more may then be added. A first sample always fits."""
        path: list[int] = []
        new = self._tree.extend(path, sample.tokens[:-1])  # the last token predicts nothing
        if self.samples and len(self._tree) > max_tokens:
            return False
        self.samples.append(sample)
        self._branches.append(Branch(sample.tokens, path, new))
        return True

    def logprobs(self, model: Callable[..., object], device: torch.device, temperature: float) -> torch.Tensor:
        pairs = zip(self.samples, self._branches, strict=True)
        predictions = [(branch.path[at - 1], sample.tokens[at]) for sample, branch in pairs for at in sample.targets]
        nodes, tokens = torch.tensor(predictions, device=device).unbind(1)
        predicting, rows = nodes.unique(return_inverse=True)
        logits = tree_logits(model, TreePass(self._branches, device), predicting.tolist())
        logprobs = (logits if temperature == 1 else logits / temperature).log_softmax(1)
        # Unlike indexing by two tensors, this sums repeated entries' gradients in a fixed order.
        return logprobs.flatten().index_select(0, rows * logits.shape[1] + tokens)


def micro_batches(samples: Sequence[Sample], max_tokens: int) -> Iterator[MicroBatch]:
    batch = MicroBatch()
    for sample in sorted(samples, key=lambda sample: sample.tokens):  # sorting puts shared prefixes together
        if not batch.add(sample, max_tokens):
            yield batch
            batch = MicroBatch()
            batch.add(sample, max_tokens)
    if batch.samples:
        yield batch
