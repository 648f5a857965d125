"""Samples in this process from a copy of the weights, for a learner that is elsewhere or that trains meanwhile."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path

from practicum.policy.model import Policy
from practicum.rollout.continuous import Continuous
from practicum.rollout.dialogues import Completion, Dialogue, Request, T
from practicum.rollout.independent import Pause
from practicum.rollout.local import local_sampler


class Replica:
    """A sampler by itself, whose runs repeat exactly; or the backend of `Independent`."""

    def __init__(self, copy: Policy, concurrent: int, scratch: Path) -> None:
        self._copy, self._concurrent, self._file = copy, concurrent, scratch / "weights.safetensors"
        self._replies: Continuous | None = None
        self._starting = threading.Lock()

    def run(self, dialogues: Iterable[Dialogue[T]]) -> Iterator[T]:
        return local_sampler(self._copy, self._concurrent).run(dialogues)

    def complete(self, request: Request, opening: int) -> Completion:
        def one_turn() -> Dialogue[Completion]:
            return (yield request)

        with self._starting:
            self._replies = self._replies or Continuous(local_sampler(self._copy, self._concurrent, retains=True))
            reply = self._replies.submit(one_turn())
        return reply.result()

    def follow(self, policy: Policy, pause: Pause = nullcontext) -> None:
        policy.save_trained(self._file)
        policy.release_memory()
        with pause():
            self.close()  # its cache goes with it
            self._copy.load_trained(self._file)
            self._copy.version = policy.version

    def rest(self) -> None:
        self._copy.release_memory()

    def close(self) -> None:
        with self._starting:
            if self._replies:
                self._replies.close()
            self._replies = None
