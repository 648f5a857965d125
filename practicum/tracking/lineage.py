"""Records a stage as an MLflow run: what ran, on what, giving what."""

import json
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from mlflow.entities import Dataset, DatasetInput, Param
from prefect.runtime import flow_run

from practicum.errors import DiskFull
from practicum.hashing import shuffled
from practicum.policy.source import POINTER
from practicum.progress import log, say
from practicum.project import layout
from practicum.project.graph import GraphStage, git_commit
from practicum.records import Episode
from practicum.storage import read_json, write_json
from practicum.tracking import markdown
from practicum.tracking.attempts import close_abandoned, this_attempt
from practicum.tracking.launch import logging_to_prefect
from practicum.tracking.outbox import Outbox
from practicum.tracking.registry import Registry
from practicum.tracking.store import Store, tracking_errors
from practicum.tracking.traces import trace_of


class StageRun:
    def __init__(self, store: Store, name: str, inputs: dict[str, str], parameters: dict[str, Any]) -> None:
        self.store, self.parameters = store, parameters
        self.inputs = inputs  # DVC's hash of each dependency
        self._tags: dict[str, str] = {}
        self._links: dict[str, str] = {}
        attempt, client = this_attempt(), store.client
        folder = attempt.outbox_folder(store)
        with tracking_errors():
            self.run_id = client.create_run(store.experiment, run_name=name, tags={"attempt": attempt.tag}).info.run_id
            client.log_batch(self.run_id, params=[Param(key, str(value)) for key, value in _flat(parameters)])
            datasets = [Dataset(path, value, "local", json.dumps({"uri": path})) for path, value in inputs.items()]
            client.log_inputs(self.run_id, [DatasetInput(dataset, []) for dataset in datasets])
        self._outbox = Outbox(store, folder, self.run_id)
        self.tag({"stage": name, "code_version": flow_run.flow_version, "prefect_flow_run_id": flow_run.id})
        self.tag({"mlflow.source.git.commit": git_commit(), "input": inputs})

    def log(self, values: Mapping[str, Any]) -> None:
        """Numbers, possibly nested. A `step` among them places them on a curve."""
        now, step = int(time.time() * 1000), int(values.get("step", 0))
        numbers = {key: value for key, value in _flat(values) if isinstance(value, int | float) and key != "step"}
        self._outbox.put("metrics", [(key, value, now, step) for key, value in numbers.items()])

    def tag(self, values: Mapping[str, Any]) -> None:
        tags = {key: str(value) for key, value in _flat(values)}
        self._tags |= tags
        self._outbox.put("tags", tags)

    def attach(self, file: Path) -> None:
        self._outbox.put("file", None, file)

    def trace(self, episodes: Sequence[Episode], count: int, **tags: object) -> None:
        for episode in shuffled(episodes, lambda episode: episode.id)[:count]:
            self._outbox.put("trace", trace_of(episode, **tags))

    def note(self, topic: str, sentence: str) -> None:
        """Said aloud, and shown at the top of the run's page. `topic` is its tag: `note.NAME` or `warning.NAME`."""
        say(sentence)
        self.tag({topic: sentence})
        self._describe()

    def link(self, runs: Mapping[str, str]) -> None:
        """The runs that made this one's inputs, by path."""
        self.tag({"upstream_run": runs})
        for path, run_id in runs.items():
            with suppress(Exception):  # only the link is lost, if the store is down or another one holds that run
                info = self.store.client.get_run(run_id).info
                self._links[path] = markdown.run_link(info.run_name, info.experiment_id, run_id)
        self._describe()

    def end(self, status: str) -> None:
        with suppress(DiskFull):  # then the next stage to run closes it
            self._describe()
            self._outbox.put("end", (status, int(time.time() * 1000)))
        self._outbox.close()

    def _describe(self) -> None:
        # The UI folds a description after a few lines, so the links come first.
        made_from = dict.fromkeys(link for path, link in self._links.items() if not path.startswith("reports/"))
        hashes = [
            [kind, markdown.text(path), value, self._links.get(path, "") if kind == "input" else ""]
            for kind, _, path, value in ((*key.partition("."), value) for key, value in self._tags.items())
            if kind in ("input", "output")
        ]
        parts = [
            f"Made from: {', '.join(made_from)}" if made_from else "",
            *(markdown.text(value) for key, value in self._tags.items() if key.startswith(("note.", "warning."))),
            f"Code version: {self._tags['code_version']}",
            markdown.table(["", "Path", "DVC hash", "Made by"], hashes),
        ]
        self._outbox.put("tags", {"mlflow.note.content": "\n\n".join(filter(None, parts))})


@contextmanager
def recorded_run(name: str, inputs: dict[str, str], parameters: dict[str, Any]) -> Iterator[StageRun]:
    """Call it inside a flow."""
    with logging_to_prefect():
        store = Store()
        close_abandoned(store)
        run, status = StageRun(store, name, inputs, parameters), "KILLED"
        log.info(f"MLflow run: {run.run_id}")
        try:
            yield run
            status = "FINISHED"
        except Exception:
            status = "FAILED"
            raise
        finally:
            run.end(status)
        this_attempt().mark_work_done()


@contextmanager
def stage_run(name: str) -> Iterator[StageRun]:
    """`name` is the stage's name in `dvc.yaml`."""
    stage = GraphStage(name)
    with recorded_run(name, stage.input_hashes(), stage.parameters()) as run:
        _link_inputs(run, stage.upstream_run_files())
        yield run
        run.tag({"output": stage.output_hashes()})
        if stage.run_file:
            write_json(run_ids(run), stage.run_file)


def run_ids(run: StageRun) -> dict[str, str]:
    return {"mlflow_run_id": run.run_id, "prefect_flow_run_id": flow_run.id}


def run_in(file: Path) -> str:
    return str(read_json(file)["mlflow_run_id"])


def _link_inputs(run: StageRun, run_files: dict[str, Path]) -> None:
    if number := run.parameters.get("flywheel.round"):
        run_files[layout.ROUNDS.as_posix()] = layout.round_folder(number) / layout.ROUND_FILE
    runs = {path: run_in(file) for path, file in run_files.items() if file.exists() and read_json(file)}
    base = read_json(layout.MODELS / "base" / POINTER)
    for model in (path for path in map(Path, run.inputs) if path.parent == layout.MODELS):
        run.tag({"parent_model": model.name, "base_model": base})
        if model.name == "base" and "parent" in base:
            runs[model.as_posix()] = str(Registry(run.store).parent(base["parent"]).run_id)
    run.link(runs)


def _flat(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        name = prefix + re.sub(r"[^\w./-]", "_", re.sub(r"^[./]+|(?<=/)[./]+|/+$", "", key))  # what MLflow allows
        yield from _flat(value, f"{name}.") if isinstance(value, Mapping) else [(name, value)]
