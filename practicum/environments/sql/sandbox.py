"""Runs queries in a child process, and kills it at the limits of time and memory."""

import json
import select
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Self

import psutil

from practicum.environments.sql.options import SqlOptions
from practicum.environments.sql.schema import Database
from practicum.errors import EnvironmentFault

_MAX_QUERY_CHARACTERS = 100_000
_POLL_SECONDS, _PATIENCE_SECONDS = 0.02, 0.1
_MOST_PROCESSES = 8
_MEMORY_ERROR = "the query needs too much memory"


@dataclass(frozen=True)
class Result:
    rows: list[list[Any]] = field(default_factory=list)
    columns: list[str] = field(default_factory=list)
    truncated: bool = False
    error: str | None = None
    forbidden: bool = False

    @property
    def found_nothing(self) -> bool:
        """An aggregate of no rows counts too."""
        return len(self.rows) <= 1 and all(value in (0, None) for row in self.rows for value in row)


class QueryProcess:
    """Child processes for any number of databases: one, and more only while slow queries hold those that there are."""

    def __init__(self, limits: SqlOptions) -> None:
        self._limits, self._free = limits, threading.Condition()
        self._workers = [_Worker(limits)]
        self._idle = list(self._workers)
        self._last_taken = 0.0
        self._cached = lru_cache(maxsize=4096)(self._run)  # the rollouts of a group repeat each other

    def run(self, *request: object) -> Result:
        try:
            return self._cached(request)
        except EnvironmentFault:  # a process that was killed from outside must not change an episode
            return self._cached(request)

    def close(self) -> None:
        for worker in self._workers:
            worker.close()

    def _run(self, request: tuple) -> Result:
        with self._free:
            while not self._free.wait_for(lambda: self._idle, _PATIENCE_SECONDS):
                stuck = time.monotonic() - self._last_taken > _PATIENCE_SECONDS
                if stuck and len(self._workers) < _MOST_PROCESSES and all(each.ready for each in self._workers):
                    self._workers.append(_Worker(self._limits))
                    self._idle.append(self._workers[-1])
            worker, self._last_taken = self._idle.pop(), time.monotonic()
        try:
            return worker.run(request)
        finally:
            with self._free:
                self._idle.append(worker)
                self._free.notify()


class _Worker:
    def __init__(self, limits: SqlOptions) -> None:
        self._limits = limits
        self._process: psutil.Popen | None = None
        self._idle_bytes = 0

    @property
    def ready(self) -> bool:
        return self._idle_bytes > 0

    def close(self) -> None:
        if self._process:
            with suppress(psutil.NoSuchProcess, BrokenPipeError), self._process:
                self._process.kill()
            self._process = None

    def run(self, request: tuple) -> Result:
        try:
            process = self._process or self._start()
            process.stdin.write(json.dumps(request).encode() + b"\n")
            process.stdin.flush()
            if exceeded := self._wait(process):
                self.close()
                return Result(error=exceeded)
            return Result(**json.loads(process.stdout.readline()))
        except (OSError, psutil.Error, json.JSONDecodeError) as error:
            self.close()
            raise EnvironmentFault("the query process died") from error

    def _start(self) -> psutil.Popen:
        config = self._limits.model_dump() | {"memory_error": _MEMORY_ERROR}
        command = [sys.executable, "-m", "practicum.environments.sql.worker", json.dumps(config)]
        self._process = process = psutil.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        if not process.stdout.readline():
            raise OSError("it did not start")
        self._idle_bytes = process.memory_info().rss
        return process

    def _wait(self, process: psutil.Popen) -> str | None:
        """Waits for a reply; returns the limit that was passed, if one was."""
        deadline = time.monotonic() + self._limits.query_seconds
        # The engines' own limits come first. They do not count everything, such as one huge string.
        ceiling = self._idle_bytes + 1.25 * self._limits.query_memory_mb * 2**20
        while not select.select([process.stdout], [], [], _POLL_SECONDS)[0]:
            if time.monotonic() > deadline:
                return "the query takes too long"
            if process.memory_info().rss > ceiling:
                return _MEMORY_ERROR
        return None


class Sandbox:
    def __init__(self, database: Database, limits: SqlOptions, process: QueryProcess | None = None) -> None:
        schema = database.schema()
        self._process, self._dialect = process or QueryProcess(limits), schema.dialect
        self._paths = [str(database.original.resolve()), str(database.perturbed.resolve())]
        self._max_join_rows = max(10**7, 20 * max(table.rows for table in schema.tables))

    def run(self, query: str, perturbed: bool = False) -> Result:
        if len(query) > _MAX_QUERY_CHARACTERS:
            return Result(error="the query is too long")
        return self._process.run(self._dialect, self._paths[perturbed], query, self._max_join_rows)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.close()
