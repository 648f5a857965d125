"""Episodes as token sequences with their trained positions."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from practicum.records import Call, Episode


@dataclass
class Sample:
    tokens: list[int] = field(default_factory=list)
    targets: list[int] = field(default_factory=list)  # positions in `tokens` that the agent wrote
    sampled_logprobs: list[float] = field(default_factory=list)  # one for each target; 0 where scripted
    advantage: float = 1.0
    old_logprobs: list[float] = field(default_factory=list)  # the learner's at the step's start, once it has moved on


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
