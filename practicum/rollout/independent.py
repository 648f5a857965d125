"""Gives each episode a thread, so that one which waits for a tool holds up no other."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from itertools import islice
from queue import SimpleQueue
from typing import Protocol

from practicum.policy.model import Policy
from practicum.rollout.dialogues import Completion, Dialogue, Request, T

Pause = Callable[[], AbstractContextManager[None]]


class Backend(Protocol):
    def complete(self, request: Request, opening: int) -> Completion:
        """From any thread. `request.added` is the whole context, and `opening` a hash of the episode's first prompt."""

    def follow(self, policy: Policy, pause: Pause) -> None:
        """Changes its weights inside `pause`, where no reply is being sampled."""

    def rest(self) -> None: ...


class Independent:
    def __init__(self, backend: Backend, concurrent: int) -> None:
        self._backend, self._concurrent, self._pool = backend, concurrent, ThreadPoolExecutor(concurrent)
        self._turn = threading.Condition()
        self._replying, self._paused, self._closed = 0, False, False
        self._busy_before = self._busy_since = 0.0

    def submit(self, dialogue: Dialogue[T], abandoned: threading.Event) -> Future[T]:
        return self._pool.submit(self._play, dialogue, abandoned)

    def run(self, dialogues: Iterable[Dialogue[T]]) -> Iterator[T]:
        waiting, ended, abandoned, running = iter(dialogues), SimpleQueue[Future[T]](), threading.Event(), 0
        try:
            while True:
                for dialogue in islice(waiting, self._concurrent - running):
                    self.submit(dialogue, abandoned).add_done_callback(ended.put)
                    running += 1
                if not running:
                    return
                yield ended.get().result()
                running -= 1
        finally:
            abandoned.set()

    def follow(self, policy: Policy) -> None:
        self._backend.follow(policy, self._pause)

    def rest(self) -> None:
        self._backend.rest()

    def busy_seconds(self) -> float:
        """For how long, so far, at least one reply was being sampled."""
        with self._turn:
            return self._busy_before + (time.monotonic() - self._busy_since if self._replying else 0)

    def close(self) -> None:
        """Waits for no tool, and for no reply."""
        self._closed = True
        self._pool.shutdown(wait=False, cancel_futures=True)

    def _play(self, dialogue: Dialogue[T], abandoned: threading.Event) -> T:
        context, completion, opening = list[int](), None, None
        while not (abandoned.is_set() or self._closed):
            try:
                request = dialogue.send(completion) if completion else next(dialogue)
            except StopIteration as stop:
                return stop.value
            context = ([] if request.fresh else context) + request.added
            opening = opening or hash(tuple(context))
            with self._one_reply():
                if abandoned.is_set() or self._closed:
                    break
                completion = self._backend.complete(replace(request, added=context), opening)
            context = context + completion.tokens
        raise CancelledError

    @contextmanager
    def _one_reply(self) -> Iterator[None]:
        """Weights change only between replies, so each reply has one version."""
        with self._turn:
            self._turn.wait_for(lambda: not self._paused)
            if not self._replying:
                self._busy_since = time.monotonic()
            self._replying += 1
        try:
            yield
        finally:
            with self._turn:
                self._replying -= 1
                if not self._replying:
                    self._busy_before += time.monotonic() - self._busy_since
                    self._turn.notify_all()

    @contextmanager
    def _pause(self) -> Iterator[None]:
        try:
            with self._turn:
                self._paused = True
                self._turn.wait_for(lambda: not self._replying)
            yield
        finally:
            with self._turn:
                self._paused = False
                self._turn.notify_all()
