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

from practicum import settings
from practicum.environments.base import EnvironmentFault
from practicum.environments.sql.schema import Database

_MAX_QUERY_CHARACTERS = 100_000
_POLL_SECONDS = 0.02
_MEMORY_ERROR = "the query needs too much memory"


@dataclass(frozen=True)
class Result:
    rows: list[list[Any]] = field(default_factory=list)
    truncated: bool = False
    error: str | None = None
    forbidden: bool = False


class Sandbox:
    def __init__(self, database: Database, limits: settings.Environment) -> None:
        schema = database.schema()
        self._limits = limits
        self._config = {
            "dialect": schema.dialect,
            "paths": [str(database.original.resolve()), str(database.perturbed.resolve())],
            "seconds": limits.query_seconds,
            "memory_mb": limits.query_memory_mb,
            "memory_error": _MEMORY_ERROR,
            "max_rows": limits.max_rows,
            "max_join_rows": max(10**7, 20 * max(table.rows for table in schema.tables)),
        }
        self._process: psutil.Popen | None = None
        self._idle_bytes = 0
        self._lock = threading.Lock()
        self._cached = lru_cache(maxsize=4096)(self._run)  # the rollouts of a group repeat each other

    def run(self, query: str, perturbed: bool = False) -> Result:
        if len(query) > _MAX_QUERY_CHARACTERS:
            return Result(error="the query is too long")
        with self._lock:
            try:
                return self._cached(query, perturbed)
            except EnvironmentFault:  # a process that was killed from outside must not change an episode
                return self._cached(query, perturbed)

    def close(self) -> None:
        if self._process:
            with suppress(psutil.NoSuchProcess, BrokenPipeError), self._process:
                self._process.kill()
            self._process = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run(self, query: str, perturbed: bool) -> Result:
        try:
            process = self._process or self._start()
            process.stdin.write(json.dumps([perturbed, query]).encode() + b"\n")
            process.stdin.flush()
            if exceeded := self._wait(process):
                self.close()
                return Result(error=exceeded)
            return Result(**json.loads(process.stdout.readline()))
        except (OSError, psutil.Error, json.JSONDecodeError) as error:
            self.close()
            raise EnvironmentFault("the query process died") from error

    def _start(self) -> psutil.Popen:
        command = [sys.executable, "-m", "practicum.environments.sql.worker", json.dumps(self._config)]
        self._process = process = psutil.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        if not process.stdout.readline():
            raise OSError("the database did not open")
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
