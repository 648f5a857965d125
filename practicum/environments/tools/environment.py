"""The agent calls the user's tools, and is graded on the state that it leaves, and on its answer if one is due."""

import random
import tarfile
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any

from practicum.environments.answers import same_words
from practicum.environments.base import Environment, Session, has_data
from practicum.environments.catalog import require
from practicum.environments.imports import Questions
from practicum.environments.messages import Draft, ToolResult, answer_in, clipped, opening
from practicum.environments.replaying import Replayer
from practicum.environments.rows import read_rows
from practicum.environments.tools.bfcl import CaseSession, read_cases
from practicum.environments.tools.chains import Graph
from practicum.environments.tools.options import EXAMPLE, ToolsOptions
from practicum.environments.tools.worlds import STATE, Functions, ToolWorld, action
from practicum.errors import PracticumError
from practicum.files import size_of
from practicum.hashing import digest
from practicum.records import Message, Problem
from practicum.settings import Data

_FILES, _MOST_MEGABYTES = "files.tar", 200


class ToolsSession(Session):
    def __init__(self, replayer: Replayer[ToolResult], characters: int, problem: Problem) -> None:
        self.prompt = opening("Use the tools. Then reply with the answer alone, or say Done.", problem.question)
        self._replayer, self._characters, self._reference = replayer, characters, problem.reference
        self._path: tuple = (problem.reference.get("seed", 0),)

    def call(self, name: str, arguments: dict[str, Any]) -> ToolResult:
        self._path += (action(name, arguments),)
        result = self._replayer.outcome(self._path)
        return ToolResult(clipped(result.text, self._characters), result.error, result.forbidden, result.done)

    def grade(self, final: Message) -> dict[str, float]:
        reference = self._reference
        if "answer" in reference and not same_words(reference["answer"], answer_in(final) or ""):
            return {"correct": 0.0}
        if "state" not in reference:
            return {"correct": 1.0}
        return {"correct": float(digest(self._replayer.outcome((*self._path, STATE)).text) == reference["state"])}


class ToolsEnvironment(Environment):
    Options, takes_questions = ToolsOptions, True

    def __init__(self, folder: Path, options: ToolsOptions) -> None:
        super().__init__(folder, options)
        self._world = world = _open_world(folder, options)
        self._replayer = Replayer[ToolResult](lambda: world)
        self.tools = [
            t for t in world.tools if any(fnmatchcase(t["function"]["name"], name) for name in options.offered)
        ]
        if not self.tools:
            world.close()
            raise PracticumError(f"No tool is offered, of: {', '.join(t['function']['name'] for t in world.tools)}.")

    @classmethod
    def check_inputs(cls, options: ToolsOptions, data: Data) -> list[Path | str]:
        if not options.mcp:
            return [options.functions or EXAMPLE]
        require("mcp", "tools")
        return [
            Path(part)
            for part in options.mcp.server[1:]
            if isinstance(options.mcp.server, list) and Path(part).is_file()
        ]

    @classmethod
    def prepare(cls, folder: Path, options: ToolsOptions, data: Data, for_grading: bool = True) -> None:
        """As an archive, which keeps empty folders and a repository's own, where DVC would not."""
        if not (options.mcp and has_data(data)):
            return
        if size_of(data.path) > _MOST_MEGABYTES * 10**6:
            raise PracticumError(f"{data.path} is over {_MOST_MEGABYTES} MB, and is copied for each episode.")
        with tarfile.open(folder / _FILES, "w") as archive:
            archive.add(data.path.resolve(), "." if data.path.is_dir() else data.path.name, filter=_undated)

    def start(self, problem: Problem) -> Session:
        if "calls" in problem.reference:
            return CaseSession(problem)
        return ToolsSession(self._replayer, self.options.characters, problem)

    def draft(self, rng: random.Random) -> Draft | None:
        return self._graph.draft(rng)

    def read(self, file: Path, split: str, data: Data) -> Questions:
        first = next((row for _, row in read_rows(file) if isinstance(row, dict)), {})
        return read_cases(file, split) if "function" in first else super().read(file, split, data)

    def describe(self) -> Iterable[str]:
        graph = self._graph
        yield f"Tools that change the state: {', '.join(graph.writers) or 'none'}"
        yield f"Tools that give values: {', '.join(graph.readers) or 'none'}"
        if graph.unused:
            yield f"No call succeeded of: {', '.join(graph.unused)}. Give examples of their arguments under `values`."

    def close(self) -> None:
        self._world.close()

    @cached_property
    def _graph(self) -> Graph:
        return Graph(self.tools, self._replayer, self.options)


def _undated(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    return entry.replace(mtime=0, uid=0, gid=0, uname="", gname="", deep=False)


def _open_world(folder: Path, options: ToolsOptions) -> ToolWorld:
    if not options.mcp:
        return Functions(options.functions or EXAMPLE)
    from practicum.environments.tools.server import McpServer  # an extra

    return McpServer(options.mcp, folder / _FILES)
