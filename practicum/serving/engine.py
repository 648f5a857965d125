"""One version of the agent on one state of the data. Questions join the sampler's batch as they arrive."""

import threading
from collections.abc import Iterator
from concurrent.futures import Future
from queue import Empty, SimpleQueue
from typing import Self

from mlflow.entities.model_registry import ModelVersion

from practicum import settings
from practicum.answering import Answer, answering, problem_for
from practicum.environments.sql.environment import SqlEnvironment
from practicum.environments.sql.notes import read_notes
from practicum.environments.sql.schema import Schema
from practicum.errors import PassingFault, PracticumError
from practicum.policy.model import load_policy
from practicum.records import Problem
from practicum.rollout.episodes import Rollouts
from practicum.rollout.sampler import Dialogue, TreeSampler
from practicum.serving.data import columns_of, hold_snapshot, schema_changes
from practicum.tracking.registry import Registry

_MAX_WAITING = 1024
Job = tuple[Problem, Future[Answer]]


class Engine:
    def __init__(self, registry: Registry, version: ModelVersion, data: settings.Data, stamp: str, live: bool) -> None:
        self.name, self.version, self.stamp = version.name, int(version.version), stamp
        details = registry.details(version)
        policy = load_policy(registry.weights(version), details["tools"], details["compute"]["precision"])
        folder, self._snapshot = hold_snapshot(data, stamp)
        self.environment = SqlEnvironment(folder, settings.Environment(**details["environment"]))
        self._limits = settings.Evaluate(**details["evaluate"])
        self._rollouts = Rollouts(
            policy, self.environment, TreeSampler(policy, details["compute"]["concurrent_episodes"])
        )
        trained = columns_of({name: Schema(**schema) for name, schema in details["schemas"].items()})
        now = columns_of({name: desk.schema for name, desk in self.environment.desks.items()})
        if live:
            now = {name: now.get(name, "") for name in self._go_live(data)}
        changes = schema_changes(trained, now)
        self.notices = [f"The schema has changed since version {self.version} was trained: {changes}."] * bool(changes)
        self._jobs: SimpleQueue[Job | None] = SimpleQueue()
        self._running: set[Future[Answer]] = set()
        self._retired = False
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def submit(self, question: str, database: str | None) -> Future[Answer]:
        problem, future = problem_for(question, database, self.environment), Future[Answer]()
        if self._jobs.qsize() >= _MAX_WAITING:
            raise PassingFault(f"{_MAX_WAITING} questions are already waiting. Try again later.")
        self._jobs.put((problem, future))
        return future

    def close(self) -> None:
        """Answers what has been submitted, and then ends."""
        self._jobs.put(None)
        self._thread.join()
        self.environment.close()
        self._snapshot.close()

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
                return self._dialogue(*job)
        raise StopIteration

    def _dialogue(self, problem: Problem, future: Future[Answer]) -> Dialogue[None]:
        answer = yield from answering(problem, self._rollouts, self.environment, self._limits)
        answer.notices = self.notices
        self._running.remove(future)
        future.set_result(answer)

    def _work(self) -> None:
        while not self._retired:
            try:
                run: Iterator[None] = self._rollouts.sampler.run(self)
                for _ in run:
                    pass
            except Exception as error:  # those in the batch fail, and later questions get a fresh run
                while self._running:
                    self._running.pop().set_exception(error)

    def _go_live(self, data: settings.Data) -> list[str]:
        """Returns the server's columns."""
        from practicum.environments.sql.live import LiveData

        if not data.postgres:
            raise PracticumError("--live needs data.postgres. Other sources are always read as they are now.")
        desk = self.environment.desks[""]
        desk.source = live = LiveData(data.postgres.url, read_notes(data.notes), desk.sandbox, self.environment.limits)
        return [f"{name}.{column}" for name, table in live.tables.items() for column in table.types]
