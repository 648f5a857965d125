"""A flow's process holds a locked folder, and tags its runs with the folder's name.

A folder that nobody holds belongs to a process that has gone. The next one closes what it left open.
"""

import shutil
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from uuid import uuid4

from prefect import get_client
from prefect.client.schemas.filters import FlowRunFilter, FlowRunFilterId, FlowRunFilterTags
from prefect.states import Completed, Crashed, State

from practicum.files import FINISHED, try_lock
from practicum.project.layout import state_folder
from practicum.tracking.outbox import deliver
from practicum.tracking.store import Store, tracking_errors


class Attempt:
    def __init__(self) -> None:
        self.tag = f"attempt-{uuid4().hex[:12]}"
        self.folder = _folder() / self.tag
        while not (lock := try_lock(self.folder)):  # another process is looking at it
            pass
        self._lock = lock

    def outbox_folder(self, store: Store) -> Path:
        (folder := self.folder / "outbox" / store.identity).mkdir(parents=True, exist_ok=True)
        return folder

    @property
    def work_done(self) -> bool:
        return (self.folder / FINISHED).exists()

    def mark_work_done(self) -> None:
        (self.folder / FINISHED).touch()

    def end(self) -> None:
        """Call it once Prefect has the flow's last state."""
        if not any(self.folder.glob("outbox/*/*.json")):
            shutil.rmtree(self.folder, ignore_errors=True)


@cache
def this_attempt() -> Attempt:
    return Attempt()


def close_abandoned(store: Store) -> None:
    for folder in abandoned(store):
        with tracking_errors():
            deliver(store, folder / "outbox" / store.identity)
            for run in store.runs(f"tags.attempt = '{folder.name}' and attributes.status = 'RUNNING'"):
                store.client.set_terminated(run.info.run_id, "KILLED")
        _close_flow_runs(folder)
        shutil.rmtree(folder, ignore_errors=True)


def abandoned(store: Store) -> Iterator[Path]:
    """One that logged to another store waits until that store is in use again."""
    for folder in sorted(_folder().glob("attempt-*")):
        ours = all(box.name == store.identity for box in folder.glob("outbox/*"))
        if ours and (folder / "lock").exists() and (lock := try_lock(folder)):
            with lock:
                yield folder


def _close_flow_runs(folder: Path) -> None:
    done = (folder / FINISHED).exists()
    with get_client(sync_client=True) as client:
        tagged = FlowRunFilter(tags=FlowRunFilterTags(all_=[folder.name]))
        for run in client.read_flow_runs(flow_run_filter=tagged):
            for task in client.read_task_runs(flow_run_filter=FlowRunFilter(id=FlowRunFilterId(any_=[run.id]))):
                if not (task.state and task.state.is_final()):
                    client.set_task_run_state(task.id, Completed() if done else Crashed(), force=True)
            if not (run.state and run.state.is_final()):
                state: State = Completed() if done else Crashed(message="Its process was killed.")
                client.set_flow_run_state(run.id, state, force=True)


def _folder() -> Path:
    return state_folder() / "attempts"
