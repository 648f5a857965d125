"""Samples from a prefix tree: what rollouts share is computed once, and kept from turn to turn."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Generic

import torch
from torch import Tensor

from practicum.policy.cached import CachedModel, Growth
from practicum.policy.layouts import inference_forwards, padding, replaced_forwards
from practicum.policy.model import Policy
from practicum.policy.replay import ReplayedModel
from practicum.policy.tree import PrefixTree
from practicum.rollout.dialogues import Dialogue, Stream, T
from practicum.rollout.draws import draw
from practicum.rollout.guesses import Guesser

_MOST_GUESSES, _LEAST_CHANCE = 8, 0.3


class TreeSampler:
    """Dialogues advance side by side, and one that ends makes room for the next."""

    def __init__(self, policy: Policy, concurrent: int, retains: bool = False) -> None:
        """One that `retains` keeps the nodes of the dialogues that ended last, for later ones to extend."""
        self.policy, self.concurrent, self.retains = policy, concurrent, retains
        self.computed_tokens = self.passes = 0

    def run(self, dialogues: Iterable[Dialogue[T]]) -> Iterator[T]:
        # The cache lives for one run, so it never outlasts the weights that filled it.
        with replaced_forwards(inference_forwards(self.policy.model, self.policy.dtype)):
            yield from _Run(self, map(Stream, dialogues)).results()


class _Run(Generic[T]):
    def __init__(self, sampler: TreeSampler, waiting: Iterator[Stream[T]]) -> None:
        self.sampler, self.policy, self.budget = sampler, sampler.policy, sampler.policy.budget
        model, roomy = self.policy.model, self.budget.cached_tokens // 4  # growing the cache discards the graphs
        self.model = ReplayedModel(model, roomy) if self.budget.replay else CachedModel(model)
        self.tree, self.guesser, self.waiting = PrefixTree(), Guesser(), waiting
        self.streams: list[Stream[T]] = []  # oldest first
        self.parked: deque[Stream[T]] = deque()
        self.recent: deque[list[int]] = deque(maxlen=2 * sampler.concurrent * sampler.retains)  # ended ones' paths
        self.growths: list[Growth] = []  # of the coming pass
        self.fresh: set[int] = set()  # their new nodes
        self.pruned_to = 0

    def results(self) -> Iterator[T]:
        while True:
            self.growths, self.fresh = [], set()
            self._make_room()
            for stream in self.streams:
                self._extend(stream)
            while self._has_room() and (new := self.parked.popleft() if self.parked else next(self.waiting, None)):
                if new.ended:
                    yield new.result
                else:
                    self.streams.append(new)
                    self._extend(new)
            if not self.streams:
                return
            self._advance([stream for stream in self.streams if len(stream.path) == len(stream.tokens)])
            ended = [stream.result for stream in self.streams if stream.ended]
            self.recent.extend(stream.path for stream in self.streams if stream.ended)
            self.streams = [stream for stream in self.streams if not stream.ended]
            yield from ended

    def _has_room(self) -> bool:
        spare = len(self.fresh) < self.budget.pass_tokens and len(self.tree) < self.budget.cached_tokens // 2
        return not self.streams or (spare and len(self.streams) < self.sampler.concurrent)

    def _make_room(self) -> None:
        """Drops the nodes that no dialogue needs. If too many are left, the youngest wait, to be computed again."""
        if not self.streams:  # the next dialogue may share the prompt of those that have ended
            return
        if len(self.tree) < min(self.pruned_to * 9 // 8 + self.budget.pass_tokens, self.budget.cached_tokens):
            return
        if len(self.tree) > self.budget.cached_tokens // 3:
            self.recent.clear()
        self.tree.keep_only([*self.recent, *(stream.path for stream in self.streams)])
        while len(self.tree) > self.budget.cached_tokens * 7 // 8 and len(self.streams) > 1:
            self.parked.appendleft(youngest := self.streams.pop())
            youngest.path = []
            self.tree.keep_only(stream.path for stream in self.streams)
        self.pruned_to = len(self.tree)

    def _extend(self, stream: Stream[T]) -> None:
        """A long prompt is computed over several passes."""
        path = stream.path
        if new := self.tree.extend(path, stream.tokens, max(1, self.budget.pass_tokens - len(self.fresh))):
            self._grow(stream.tokens[: len(path)], path, new)
            self.guesser.learn(self.growths[-1].tokens, len(path) - new)

    def _grow(self, tokens: list[int], path: list[int], new: int) -> None:
        self.growths.append(Growth(tokens, new, path))
        self.fresh.update(path[-new:])

    def _need(self, tokens: list[int], path: list[int]) -> None:
        """Logits are not cached, so a node that an earlier pass computed is computed again."""
        if path[-1] not in self.fresh:
            self._grow(tokens, path, 1)

    def _advance(self, ready: list[Stream[T]]) -> None:
        """One pass. Each dialogue takes a token, and one more for as long as it takes the token that was guessed."""
        tips = {stream.path[-1]: stream for stream in ready}
        for stream in tips.values():
            self._need(stream.tokens, stream.path)
        guessed = self._guess(tips)
        ahead = {tip: [tip, *(node for _, node in guessed[tip])] for tip in tips}
        row_of = {node: row for row, node in enumerate(dict.fromkeys(chain(*ahead.values())))}
        self.sampler.computed_tokens += len(self.fresh)
        self.sampler.passes += 1
        counts = [len(ahead[stream.path[-1]]) for stream in ready]
        rows = [row_of[node] for stream in ready for node in ahead[stream.path[-1]]]
        heats = [stream.request.temperature for stream, count in zip(ready, counts, strict=True) for _ in range(count)]
        uniforms = [value for stream, count in zip(ready, counts, strict=True) for value in stream.uniforms(count)]
        with torch.inference_mode(), self.policy.autocast():
            logits = self.model.logits(self.growths, list(row_of), self.tree.capacity)
            drawn = zip(*draw(logits, rows, heats, uniforms), rows, strict=True)
        for stream, count in zip(ready, counts, strict=True):
            self._take(stream, list(islice(drawn, count)), guessed[stream.path[-1]], logits)

    def _guess(self, tips: dict[int, Stream[T]]) -> dict[int, list[tuple[int, int]]]:
        """Adds likely tokens after the tips, as (token, node): those that should save more than they waste, and the
        next best in place of padding."""
        guessed: dict[int, list[tuple[int, int]]] = {tip: [] for tip in tips}
        if not 0 < len(tips) <= self.budget.idle_tokens:  # the pass is bound by arithmetic, which a guess cannot save
            return guessed
        offers = []
        for tip, stream in tips.items():
            most = min(_MOST_GUESSES, stream.request.max_tokens - len(stream.completion.tokens) - 1)
            guesses = islice(self.guesser.guesses(stream.tokens, self.policy.chat.end_of_turn), most)
            offers += [(chance, tip, token) for token, chance in guesses]
        least_chance = max(_LEAST_CHANCE, len(tips) / (len(tips) + self.budget.idle_tokens / 2))
        for chance, tip, token in sorted(offers, key=lambda offer: -offer[0]):
            if chance < least_chance and not padding(len(self.fresh), self.model.device):
                break
            tokens = [*tips[tip].tokens, *(earlier for earlier, _ in guessed[tip]), token]
            self.tree.extend(path := tips[tip].path.copy(), tokens, 1)
            self._need(tokens, path)
            guessed[tip].append((token, path[-1]))
        return guessed

    def _take(
        self, stream: Stream[T], drawn: list[tuple[int, float, int]], guessed: list[tuple[int, int]], logits: Tensor
    ) -> None:
        for (token, logprob, row), (guess, node) in zip(drawn, [*guessed, (-1, -1)], strict=True):
            if stream.take(token, logprob, logits, row, self.policy) != guess:
                return
            stream.path.append(node)
            if node in self.fresh:  # once, however many dialogues take it
                self.fresh.remove(node)
                self.guesser.learn(stream.tokens, len(stream.tokens) - 1)
