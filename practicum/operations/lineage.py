"""Records a stage as an MLflow run: what ran, on what, giving what."""

import json
import logging
import os
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, Metric, Param, RunTag
from mlflow.exceptions import MlflowException
from prefect.runtime import flow_run

from practicum.errors import PracticumError
from practicum.hashing import digest
from practicum.operations import layout
from practicum.operations.graph import GraphStage
from practicum.policy.source import POINTER
from practicum.storage import read_json, write_json


@contextmanager
def _tracking_errors() -> Iterator[None]:
    """MLflow's own message holds the server's address, which can hold a password."""
    try:
        yield
    except MlflowException as error:
        raise PracticumError(
            f"Cannot use the MLflow tracking store ({error.error_code}). "
            "Check the server of MLFLOW_TRACKING_URI, or unset it to track locally."
        ) from None


class StageRun:
    def __init__(self, client: MlflowClient, run_id: str, inputs: dict[str, str], key: str) -> None:
        self._client, self.run_id = client, run_id
        self.inputs = inputs  # DVC's hash of each dependency
        self.key = key  # changes with anything that can change the stage's result

    @_tracking_errors()
    def log(self, values: Mapping[str, Any]) -> None:
        """Numbers, possibly nested. A `step` among them places them on a curve."""
        now, step = int(time.time() * 1000), int(values.get("step", 0))
        numbers = {key: value for key, value in _flat(values) if isinstance(value, int | float) and key != "step"}
        self._client.log_batch(self.run_id, metrics=[Metric(key, value, now, step) for key, value in numbers.items()])

    @_tracking_errors()
    def tag(self, values: Mapping[str, Any]) -> None:
        self._client.log_batch(self.run_id, tags=[RunTag(key, str(value)) for key, value in _flat(values)])

    @_tracking_errors()
    def attach(self, file: Path) -> None:
        self._client.log_artifact(self.run_id, str(file))


@contextmanager
def stage_run(name: str) -> Iterator[StageRun]:
    """`name` is the stage's name in `dvc.yaml`. Call it inside the stage's flow."""
    stage = GraphStage(name)
    inputs, parameters = stage.input_hashes(), stage.parameters()
    with _tracking_errors():
        client, experiment = _open_experiment()
        run_id = client.create_run(experiment, run_name=name).info.run_id
        run = StageRun(client, run_id, inputs, digest(inputs, parameters))
        status = "FAILED"
        try:
            client.log_batch(run_id, params=[Param(key, str(value)) for key, value in _flat(parameters)])
            datasets = [Dataset(path, value, "local", json.dumps({"uri": path})) for path, value in inputs.items()]
            client.log_inputs(run_id, [DatasetInput(dataset, []) for dataset in datasets])
            run.tag({"stage": name, "code_version": flow_run.flow_version, "prefect_flow_run_id": flow_run.id})
            run.tag({"mlflow.source.git.commit": stage.git_commit(), "input": inputs} | _ancestry(stage, inputs))
            yield run
            run.tag({"output": stage.output_hashes()})
            write_json({"mlflow_run_id": run_id, "prefect_flow_run_id": flow_run.id}, stage.run_file)
            status = "FINISHED"
        finally:
            client.set_terminated(run_id, status)


def _open_experiment() -> tuple[MlflowClient, str]:
    logging.getLogger("mlflow").setLevel(logging.WARNING)
    configured, state = os.environ.get("MLFLOW_TRACKING_URI"), layout.state_folder()
    name = os.environ.get("MLFLOW_EXPERIMENT_NAME", "practicum")
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "3")  # the default waits four minutes for a wrong address
    os.environ["MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT"] = "true"  # it would print any password in the address
    client = MlflowClient(configured or layout.local_tracking_uri())
    if existing := client.get_experiment_by_name(name):
        return client, existing.experiment_id
    return client, client.create_experiment(name, None if configured else (state / "artifacts").as_uri())


def _ancestry(stage: GraphStage, inputs: Mapping[str, str]) -> dict[str, Any]:
    runs = {
        path: read_json(file)["mlflow_run_id"] for path, file in stage.upstream_run_files().items() if file.exists()
    }
    tags: dict[str, Any] = {"upstream_run": runs}
    for model in (path for path in map(Path, inputs) if path.parent == layout.MODELS):
        tags |= {"parent_model": model.name, "base_model": read_json(layout.MODELS / "base" / POINTER)}
    return tags


def _flat(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        name = prefix + re.sub(r"[^\w./-]", "_", re.sub(r"^[./]+|(?<=/)[./]+|/+$", "", key))  # what MLflow allows
        yield from _flat(value, f"{name}.") if isinstance(value, Mapping) else [(name, value)]
