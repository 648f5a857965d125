"""Runs a sampler in a thread of its own. Dialogues join its batch as they arrive."""

import threading
from concurrent.futures import Future
from queue import Empty, SimpleQueue
from typing import Any, Self

from practicum.rollout.dialogues import Dialogue, Sampler, T


class Continuous:
    def __init__(self, sampler: Sampler) -> None:
        self._sampler, self._jobs = sampler, SimpleQueue[tuple[Dialogue[Any], Future[Any]] | None]()
        self._running: set[Future[Any]] = set()
        self._retired = False
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    @property
    def waiting(self) -> int:
        return self._jobs.qsize()

    def submit(self, dialogue: Dialogue[T]) -> Future[T]:
        self._jobs.put((dialogue, future := Future[T]()))
        return future

    def close(self) -> None:
        """Answers what has been submitted, and then ends."""
        self._jobs.put(None)
        self._thread.join()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Dialogue[None]:
        """Waits only while idle, so the sampler's run never ends and keeps its cache of the prompt."""
        while not self._retired:
            try:
                job = self._jobs.get(block=not self._running)
            except Empty:
                break
            if job is None:
                self._retired = True
            elif job[1].set_running_or_notify_cancel():
                self._running.add(job[1])
                return self._reporting(*job)
        raise StopIteration

    def _reporting(self, dialogue: Dialogue[T], future: Future[T]) -> Dialogue[None]:
        result = yield from dialogue
        self._running.remove(future)
        future.set_result(result)

    def _work(self) -> None:
        while not self._retired:
            try:
                for _ in self._sampler.run(self):
                    pass
            except Exception as error:  # those in the batch fail, and later ones get a fresh run
                while self._running:
                    self._running.pop().set_exception(error)
