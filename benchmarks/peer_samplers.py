"""transformers' `generate` and a vLLM server as samplers, so that they play the same episodes as ours."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import httpx
import torch

from practicum.policy.model import Speaker
from practicum.project import layout
from practicum.rollout.dialogues import Completion, Dialogue, Request
from practicum.rollout.placement import Placement
from practicum.settings import Settings

T = TypeVar("T")


@dataclass
class GenerateSampler:
    """Greedy. Each turn of all the dialogues is generated in batches of prompts of similar length."""

    model: Any
    end_of_turn: int
    batch: int

    def run(self, dialogues: Iterable[Dialogue[T]]) -> Iterator[T]:
        waiting = [(dialogue, (first := next(dialogue)), first.added) for dialogue in dialogues]
        while waiting:
            turn, waiting = sorted(waiting, key=lambda entry: len(entry[2])), []
            for batch in (turn[start : start + self.batch] for start in range(0, len(turn), self.batch)):
                replies = self._generate([tokens for *_, tokens in batch], batch[0][1])
                for (dialogue, _, tokens), reply in zip(batch, replies, strict=True):
                    try:
                        request = dialogue.send(Completion(reply))
                        waiting.append((dialogue, request, tokens + reply + request.added))
                    except StopIteration as stop:
                        yield stop.value

    def _generate(self, prompts: list[list[int]], request: Request) -> list[list[int]]:
        end, width = self.end_of_turn, len(prompts[-1])
        tokens = torch.tensor([[end] * (width - len(prompt)) + prompt for prompt in prompts])
        mask = torch.arange(width) >= torch.tensor([width - len(prompt) for prompt in prompts])[:, None]
        options = {"max_new_tokens": request.max_tokens, "do_sample": False, "eos_token_id": end, "pad_token_id": end}
        output = self.model.generate(tokens.to(self.model.device), attention_mask=mask.to(self.model.device), **options)
        return [reply[: reply.index(end) + 1] if end in reply else reply for reply in output[:, width:].tolist()]


@dataclass
class ServerSampler:
    """Each dialogue goes at its own pace, so the server batches continuously and reuses its prefixes."""

    client: httpx.Client
    end_of_turn: int
    concurrent: int

    def run(self, dialogues: Iterable[Dialogue[T]]) -> Iterator[T]:
        started = [(dialogue, next(dialogue)) for dialogue in dialogues]
        with ThreadPoolExecutor(self.concurrent) as pool:
            yield from pool.map(self._play, *zip(*started, strict=True))

    def _play(self, dialogue: Dialogue[T], request: Request) -> T:
        tokens: list[int] = []
        while True:
            tokens += request.added
            body = {"prompt": tokens, "max_tokens": request.max_tokens, "temperature": request.temperature}
            body |= {"return_token_ids": True, "stop_token_ids": [self.end_of_turn]}
            reply = self.client.post("/v1/completions", json=body).raise_for_status().json()["choices"][0]["token_ids"]
            tokens += reply
            try:
                request = dialogue.send(Completion(reply))
            except StopIteration as stop:
                return stop.value


@contextmanager
def vllm_server(settings: Settings, model: Path, speaker: Speaker) -> Iterator[httpx.Client]:
    """Started as the product starts it, and then called with no log-probabilities asked for."""
    with (
        layout.scratch_folder() as scratch,
        closing(Placement(settings, scratch, layout.vllm_home()).fleet(model, speaker, training=False)) as fleet,
    ):
        fleet.complete(Request([5, 6, 7], 8, 0, 0), 0)  # which starts it and warms it up
        process = fleet.members[0].process
        assert process
        transport = httpx.HTTPTransport(uds=str(process.socket), limits=httpx.Limits(max_connections=None))
        with httpx.Client(base_url="http://vllm", timeout=3600, transport=transport) as client:
            yield client
