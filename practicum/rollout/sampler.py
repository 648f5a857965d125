"""Samples from a prefix tree: what rollouts share is computed once, and kept from turn to turn."""

import random
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Generic, Protocol, TypeVar

import torch

from practicum.errors import Diverged
from practicum.policy.attention import KeyValueCache, tree_logits
from practicum.policy.hardware import packed_weights
from practicum.policy.model import Policy
from practicum.policy.tree import Branch, PrefixTree, TreePass

T = TypeVar("T")
_PREFILL_TOKENS = 1024  # no dialogue is admitted to a pass that already has this many


@dataclass(frozen=True)
class Request:
    added: list[int]  # appended to the dialogue's tokens so far
    max_tokens: int
    temperature: float  # 0 is greedy
    seed: int


@dataclass
class Completion:
    tokens: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)  # at the request's temperature; at 1 if greedy
    policy_version: int = 0


Dialogue = Generator[Request, Completion, T]


class Sampler(Protocol):
    def run(self, dialogues: Iterable[Dialogue[T]]) -> Iterator[T]:
        """Answers each dialogue's requests, and yields what each returns, in the order that they end."""


class _Stream(Generic[T]):
    request: Request
    result: T

    def __init__(self, dialogue: Dialogue[T]) -> None:
        self.dialogue = dialogue
        self.tokens: list[int] = []
        self.path: list[int] = []
        self.ended = False
        self.resume(None)

    def resume(self, completion: Completion | None) -> None:
        try:
            self.request = self.dialogue.send(completion) if completion else next(self.dialogue)
        except StopIteration as stop:
            self.result, self.ended = stop.value, True
            return
        self.tokens += self.request.added
        self.rng = random.Random(self.request.seed)
        self.completion = Completion()


class TreeSampler:
    """Dialogues advance a token at a time, side by side, and one that ends makes room for the next."""

    def __init__(self, policy: Policy, concurrent: int) -> None:
        self.policy, self.concurrent = policy, concurrent
        self.computed_tokens = 0

    def run(self, dialogues: Iterable[Dialogue[T]]) -> Iterator[T]:
        # The cache lives for one run, so it never outlasts the weights that filled it.
        tree, cache, waiting = PrefixTree(), KeyValueCache(), iter(dialogues)
        streams: list[_Stream[T]] = []
        with packed_weights(self.policy.model, self.policy.dtype):
            while True:
                streams.sort(key=lambda stream: stream.tokens)  # relatives then share attention blocks
                branches = [_extend(tree, stream) for stream in streams]
                pending = sum(branch.new for branch in branches)
                while len(streams) < self.concurrent and pending < _PREFILL_TOKENS and (new := next(waiting, None)):
                    stream = _Stream(new)
                    if stream.ended:
                        yield stream.result
                        continue
                    streams.append(stream)
                    branches.append(_extend(tree, stream))
                    pending += branches[-1].new
                if not streams:
                    return
                self._sample(streams, self._next_token_logits(branches, cache, tree.capacity))
                ended = [stream for stream in streams if stream.ended]
                if ended and tree.spare < 4 * self.concurrent:
                    tree.keep_only(stream.path for stream in streams)
                streams = [stream for stream in streams if not stream.ended]
                yield from (stream.result for stream in ended)

    def _next_token_logits(
        self, branches: list[Branch], cache: KeyValueCache, capacity: int
    ) -> dict[int, torch.Tensor]:
        """By the node at the tip of each branch."""
        fresh = [branch for branch in branches if branch.new]
        covered = {node for branch in fresh for node in branch.path[-branch.new :]}
        tips = {branch.path[-1]: branch for branch in branches}
        # Logits are not cached, so a tip that another dialogue passed earlier is computed again.
        fresh += [Branch(branch.tokens, branch.path, 1) for tip, branch in tips.items() if tip not in covered]
        device = self.policy.model.device
        tree = TreePass(fresh, device, cached=True)
        row_of = {node: row for row, node in enumerate(tree.nodes)}
        cache.aim_at(torch.tensor(tree.nodes, device=device), capacity)
        self.computed_tokens += len(tree.nodes)
        with torch.inference_mode(), self.policy.autocast():
            logits = tree_logits(self.policy.model, tree, [row_of[tip] for tip in tips], cache)
        return dict(zip(tips, logits.cpu(), strict=True))

    def _sample(self, streams: list[_Stream[T]], logits: dict[int, torch.Tensor]) -> None:
        alike: dict[tuple[int, float], list[_Stream[T]]] = {}
        for stream in streams:
            alike.setdefault((stream.path[-1], stream.request.temperature), []).append(stream)
        for (tip, temperature), group in alike.items():
            logprobs = (logits[tip] / (temperature or 1)).log_softmax(0)
            if logprobs[0].isnan():
                raise Diverged("the model's outputs are not finite")
            if temperature:
                # Each dialogue draws from its own generator, so its tokens do not depend on its neighbours.
                cumulative = logprobs.exp().cumsum(0, dtype=torch.float64)
                draws = torch.tensor([1 - stream.rng.random() for stream in group], dtype=torch.float64)
                tokens = torch.searchsorted(cumulative, draws * cumulative[-1]).tolist()
            else:
                tokens = [int(logprobs.numpy().argmax())] * len(group)
            for stream, token, logprob in zip(group, tokens, logprobs[tokens].tolist(), strict=True):
                self._append(stream, token, logprob)

    def _append(self, stream: _Stream[T], token: int, logprob: float) -> None:
        completion = stream.completion
        stream.tokens.append(token)
        completion.tokens.append(token)
        completion.logprobs.append(logprob)
        if token == self.policy.chat.end_of_turn or len(completion.tokens) == stream.request.max_tokens:
            completion.policy_version = self.policy.version
            stream.resume(completion)


def _extend(tree: PrefixTree, stream: _Stream[T]) -> Branch:
    return Branch(stream.tokens, stream.path, tree.extend(stream.path, stream.tokens))
