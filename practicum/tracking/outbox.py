"""What a stage logs goes to disk first, and from there to MLflow. Training never waits for it or fails with it."""

import json
import shutil
import threading
import time
from itertools import count
from pathlib import Path
from typing import Any

from mlflow.entities import Metric, RunTag

from practicum.errors import PracticumError
from practicum.files import remove, replacing
from practicum.progress import say
from practicum.storage import read_json
from practicum.tracking.store import Rejected, Store, tracking_errors
from practicum.tracking.traces import log_trace

_RETRY_SECONDS, _LAST_WAIT_SECONDS = 2, 20


class Outbox:
    def __init__(self, store: Store, folder: Path, run_id: str) -> None:
        self._store, self._folder, self._run_id = store, folder, run_id
        self._numbers, self._filled, self._closing = count(), threading.Event(), False
        self._failing_since: float | None = None
        self._sender = threading.Thread(target=self._keep_sending, daemon=True)
        self._sender.start()

    def put(self, kind: str, content: Any, attached: Path | None = None) -> None:
        letter = self._folder / f"{time.time_ns()}-{next(self._numbers):09}.json"
        if attached:
            letter.with_suffix("").mkdir()
            shutil.copy(attached, letter.with_suffix(""))
        with replacing(letter) as draft:
            draft.write_text(json.dumps({"run": self._run_id, "kind": kind, "content": content}))
        self._filled.set()

    def close(self) -> None:
        self._closing = True
        self._filled.set()
        while self._sender.is_alive() and time.monotonic() - (self._failing_since or 1e99) < _LAST_WAIT_SECONDS:
            self._sender.join(0.2)
        if self._sender.is_alive():
            say("MLflow still does not answer. The next stage to run sends the rest of this run's records.")

    def _keep_sending(self) -> None:
        while self._filled.wait():
            self._filled.clear()
            last = self._closing
            try:
                deliver(self._store, self._folder)
            except (PracticumError, OSError):
                if self._failing_since is None:
                    self._failing_since = time.monotonic()
                    say("MLflow does not answer. The stage goes on, and its records wait on disk.")
                time.sleep(_RETRY_SECONDS)
                self._filled.set()
                continue
            self._failing_since = None
            if last:
                return


def deliver(store: Store, folder: Path) -> None:
    for letter in sorted(folder.glob("*.json")):
        try:
            with tracking_errors():
                _send(store, letter.with_suffix(""), **read_json(letter))
        except (Rejected, json.JSONDecodeError) as error:  # it must not hold up those behind it
            say(f"A record was not logged. {error}")
        remove(letter)
        remove(letter.with_suffix(""))


def _send(store: Store, attached: Path, run: str, kind: str, content: Any) -> None:
    match kind:
        case "metrics":
            store.client.log_batch(run, metrics=[Metric(*metric) for metric in content])
        case "tags":
            store.client.log_batch(run, tags=[RunTag(*tag) for tag in content.items()])
        case "file":
            store.client.log_artifacts(run, str(attached))
        case "trace":
            log_trace(store, run, content)
        case "end":
            store.client.set_terminated(run, *content)
