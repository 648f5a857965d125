"""Finds what can be deleted without loss to a registered version, a branch, a tag, an experiment or a workspace."""

import logging
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from dvc.exceptions import DvcException
from dvc.repo import Repo
from mlflow.entities import Run

from practicum.errors import PracticumError
from practicum.files import FINISHED, remove, size_of, try_lock
from practicum.project import layout
from practicum.project.cache import cached_files
from practicum.tracking.ancestry import ancestry, tagged
from practicum.tracking.registry import AGENT_FOLDER, Registry
from practicum.tracking.store import Store, every_page

_TRACES_AT_ONCE = 100


@dataclass(frozen=True)
class Garbage:
    kind: str
    count: int
    size: int | None  # in bytes, where it is known
    delete: Callable[[], None]


def find_garbage(store: Store, days: float, locks: ExitStack) -> list[Garbage]:
    """Nothing newer than `days` is garbage, except what is only a copy. `locks` keeps runs away until it is closed."""
    state, cutoff = layout.state_folder(), time.time() - days * 86400
    for file in (
        file for held in ("attempts/*", "checkouts/*", "checkpoints/*/*") for file in state.glob(f"{held}/lock")
    ):
        if not (lock := try_lock(file.parent)):
            raise PracticumError("A run is going on in this project. Run `practicum gc` when it has ended.")
        locks.enter_context(lock)
    versions = Registry(store).versions()
    registered = {run for version in versions for run in (version.run_id, version.tags.get("decided_by")) if run}
    needed, runs = ancestry(store, registered), list(store.runs())
    old = [run for run in runs if run.info.run_id not in needed and run.info.start_time < 1000 * cutoff]
    spare = {run.info.run_id for run in old}
    kept = [run for run in (*runs, *needed.values()) if run and run.info.run_id not in spare]
    checkpoints = [
        folder
        for folder in state.glob("checkpoints/*/*")
        if (folder / FINISHED).exists() or folder.stat().st_mtime < cutoff
    ]
    copies = [state / "artifacts" / run / "artifacts" / AGENT_FOLDER for run in spare]
    try:
        outputs = _spare_outputs(old, kept, locks)
    except DvcException as error:
        raise PracticumError(f"Nothing was deleted, as DVC could not say what is in use: {error}") from None
    return [
        _files("resume checkpoints", checkpoints),
        _files("downloaded versions", list(state.glob("downloads/*"))),
        _files("weights of deleted versions", [folder for folder in copies if folder.exists()]),
        _files("files in the DVC cache", outputs),
        _traces(store, spare),
    ]


def _files(kind: str, paths: list[Path]) -> Garbage:
    def delete() -> None:
        for path in paths:
            remove(path)

    return Garbage(kind, len(paths), sum(map(size_of, paths)), delete)


def _spare_outputs(old: list[Run], kept: list[Run], locks: ExitStack) -> list[Path]:
    """Only stages' outputs are considered, so data that the user added to DVC is safe."""
    logging.getLogger("dvc").setLevel(logging.ERROR)  # it would warn of each output of a commit with no dvc.lock
    checkouts = (folder.parent for folder in layout.state_folder().glob("checkouts/*/work/.dvc"))
    repos = [locks.enter_context(Repo(str(folder))) for folder in (Path(), *checkouts)]
    locks.enter_context(repos[0].lock)

    def files_of(runs: list[Run]) -> dict[str, Path]:
        values = {value for run in runs for value in tagged(run, "output").values()}
        return {name: file for value in values for name, file in cached_files(repos[0], value).items()}

    used = set(files_of(kept))
    for repo in repos:
        objects = repo.used_objs(all_branches=True, all_tags=True, all_experiments=True, force=True)
        used |= {name for group in objects.values() for entry in group for name in cached_files(repo, entry.value)}
    return [file for name, file in files_of(old).items() if name not in used and file.exists()]


def _traces(store: Store, runs: set[str]) -> Garbage:
    traces = every_page(store.client.search_traces, locations=[store.experiment], include_spans=False)
    names = [trace.info.trace_id for trace in traces if trace.info.trace_metadata.get("mlflow.sourceRun") in runs]

    def delete() -> None:
        for start in range(0, len(names), _TRACES_AT_ONCE):
            store.client.delete_traces(store.experiment, trace_ids=names[start : start + _TRACES_AT_ONCE])

    return Garbage("traces", len(names), None, delete)
