"""Asks DVC what a stage reads and writes, so that `dvc.yaml` stays the only description of the graph."""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from dvc.dependency import ParamsDependency
from dvc.fs import MemoryFileSystem, localfs
from dvc.repo import Repo
from dvc.scm import NoSCMError
from dvc_data.hashfile.build import build
from dvc_data.hashfile.db import HashFileDB

from practicum.project.layout import RUNS


class GraphStage:
    def __init__(self, name: str) -> None:
        self._repo = Repo()
        self._stages = {stage.addressing: stage for stage in self._repo.index.stages}
        self._stage = self._stages[name]
        self._inputs = [dep for dep in self._stage.deps if not isinstance(dep, ParamsDependency)]
        self.run_file = next(iter(_run_files(self._stage)), None)

    def parameters(self) -> dict[str, Any]:
        return {key: value for dep in self._stage.params for key, value in dep.read_params().items()}

    def input_hashes(self) -> dict[str, str]:
        return _hashes(self._inputs)

    def output_hashes(self) -> dict[str, str]:
        return _hashes(out for out in self._stage.outs if Path(out.def_path) != self.run_file)

    def upstream_run_files(self) -> dict[str, Path]:
        """By the output through which each upstream stage feeds this one."""
        inputs = [Path(dep.fs_path) for dep in self._inputs]
        return {
            out.def_path: file
            for stage in self._stages.values()
            for file in _run_files(stage)
            for out in stage.outs
            if any(path.is_relative_to(out.fs_path) or Path(out.fs_path).is_relative_to(path) for path in inputs)
        }


def run_file_behind(output: Path) -> Path | None:
    makers = (stage for stage in Repo().index.stages if any(Path(out.def_path) == output for out in stage.outs))
    return next((file for stage in makers for file in _run_files(stage)), None)


def git_commit() -> str:
    try:
        scm = Repo().scm
        return "" if scm.no_commits else str(scm.get_rev())
    except NoSCMError:
        return ""


def dvc_hash(path: Path) -> str:
    """Read from the files themselves, where DVC would trust their sizes and dates."""
    return str(build(HashFileDB(MemoryFileSystem(), ""), str(path.resolve()), localfs, "md5", dry_run=True)[2].oid)


def add_to_dvc(path: Path) -> None:
    logging.getLogger("dvc").setLevel(logging.WARNING)
    with Repo() as repo:
        repo.add(str(path))


def _run_files(stage: Any) -> list[Path]:
    return [Path(out.def_path) for out in stage.outs if Path(out.def_path).parent == RUNS]


def _hashes(entries: Iterable[Any]) -> dict[str, str]:
    return {entry.def_path: entry.get_hash().value for entry in entries}
