"""`dvc repro` on a tiny model, through the real Prefect, MLflow, Great Expectations and DeepSpeed."""

import shutil
import socket
import sqlite3
import subprocess
import time
from contextlib import closing, contextmanager

import httpx
import psutil
import pytest
from mlflow import MlflowClient
from ruamel.yaml import YAML
from transformers import AutoModelForCausalLM, AutoTokenizer

from tests.project import Project

STAGES = {"synthesize", "collect", "curate", "sft", "rl@broad", "rl@hard", "report"}
STAGES |= {"evaluate_base", "evaluate_sft", "evaluate@broad", "evaluate@hard"}


@pytest.fixture(scope="module")
def finished(model_folder, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("project"), model_folder)
    project.output = project.run("dvc", "repro")
    project.left_running = psutil.wait_procs(project.processes(), timeout=15)[1]
    return project


@pytest.fixture
def fresh(model_folder, tmp_path):
    return Project(tmp_path, model_folder)


def mlflow_runs(uri):
    client = MlflowClient(uri)
    runs = client.search_runs([client.get_experiment_by_name("practicum").experiment_id], order_by=["start_time DESC"])
    return {run.info.run_name: run for run in runs}  # each stage's first run


def local_runs(project):
    return mlflow_runs(f"sqlite:///{project.folder}/.practicum/mlflow.db")


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def test_a_run_ends_with_results_and_leaves_no_process(finished):
    metrics = finished.json("reports/metrics.json")
    assert list(metrics) == ["base", "sft", "broad", "hard", "final"]
    for suites in metrics.values():
        assert (suites["validation"]["n"], suites["test"]["n"]) == (4, 6)
        assert suites["test"]["ci_low"] <= suites["test"]["pass_at_1"] <= suites["test"]["ci_high"]
    assert len({finished.weights(model) for model in ("sft", "broad", "hard")}) == 3
    final = finished.folder / "models/final"
    assert (
        AutoModelForCausalLM.from_pretrained(final).num_parameters()
        and "tools" in AutoTokenizer.from_pretrained(final).chat_template
    )
    assert "reports/index.html" in finished.output and "Traceback" not in finished.output
    assert all((finished.folder / f"reports/data_docs/{name}/index.html").exists() for name in ("problems", "curated"))
    assert "pass_at_1" in finished.run("dvc", "metrics", "show")
    finished.run("dvc", "plots", "show")
    assert "RL reward" in (finished.folder / "dvc_plots/index.html").read_text()
    assert finished.left_running == []
    assert finished.run("git", "status", "--porcelain").split() == ["??", "dvc.lock"]


def test_mlflow_and_prefect_hold_the_lineage_of_every_stage(finished):
    runs, lock = local_runs(finished), finished.yaml("dvc.lock")["stages"]
    with closing(sqlite3.connect(finished.folder / ".practicum/prefect/prefect.db")) as prefect:
        flows = {row[0]: row[1:] for row in prefect.execute("select id, flow_version, state_type from flow_run")}
        with_tasks = {flow for (flow,) in prefect.execute("select flow_run_id from task_run")}
    assert set(runs) == STAGES
    for name, run in runs.items():
        tags = run.data.tags
        assert run.info.status == "FINISHED" and run.data.params and run.data.metrics
        assert flows[tags["prefect_flow_run_id"]] == (tags["code_version"], "COMPLETED")
        assert tags["prefect_flow_run_id"] in with_tasks
        assert tags["mlflow.source.git.commit"] == finished.run("git", "rev-parse", "HEAD").strip()
        for kind, entries in (("input", lock[name]["deps"]), ("output", lock[name]["outs"])):
            for entry in (entry for entry in entries if not entry["path"].startswith("reports/runs")):
                assert tags[f"{kind}.{entry['path']}"] == entry["md5"]
    hard = runs["rl@hard"].data
    assert (hard.tags["parent_model"], hard.params["rl.hard.steps"]) == ("broad", "3")
    assert hard.tags["upstream_run.models/broad"] == runs["rl@broad"].info.run_id


def test_a_second_run_does_nothing(finished):
    finished.set({"checkpoints.every_seconds": 7})
    assert finished.repro() == ["prepare"]


def test_an_rl_setting_reruns_that_stage_and_what_follows_and_can_be_undone(finished):
    before = finished.weights("hard"), finished.json("reports/runs/rl_hard.json")
    finished.set({"rl.hard.steps": 2})
    assert finished.repro() == ["prepare", "rl@hard", "evaluate@hard", "report"]
    assert finished.weights("hard") != before[0]
    finished.set({"rl.hard.steps": 3})
    assert finished.repro() == ["prepare"]
    assert (finished.weights("hard"), finished.json("reports/runs/rl_hard.json")) == before


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rl.hard.group_size": 1}, "rl.hard.group_size is 1"),
        ({"sft.epoks": 1}, "sft.epoks is not a setting"),
        ({"data.path": "absent"}, "data.path is absent, which does not exist"),
        ({"data.path": "tiny-model/config.json"}, "is not a SQLite, DuckDB, CSV or Parquet file"),
    ],
)
def test_bad_input_stops_before_any_stage(fresh, changes, message):
    fresh.set(changes)
    output = fresh.run("dvc", "repro", fails=True)
    assert output.count(message) == 1 and "Traceback" not in output and "Running stage 'synthesize'" not in output


def test_an_empty_curated_set_gives_one_message_and_earlier_results_come_back(finished):
    curated = finished.folder / "data/curated/episodes.parquet"
    before = curated.read_bytes()
    finished.set({"curate.max_episode_tokens": 1})
    output = finished.run("dvc", "repro", fails=True)
    assert output.count("No episode is left") == 1 and "Traceback" not in output
    finished.set({"curate.max_episode_tokens": 500})
    finished.run("dvc", "checkout", "--force")
    assert curated.read_bytes() == before and finished.repro() == ["prepare"]


def test_a_second_project_that_is_killed_and_resumed_gives_identical_weights(finished, fresh):
    fresh.set({"checkpoints.every_seconds": 0})
    with subprocess.Popen(["dvc", "repro", "rl@hard"], cwd=fresh.folder, env=fresh.env) as dvc:
        wait_until(lambda: any(fresh.folder.glob(".practicum/checkpoints/broad/*/latest.json")), seconds=600)
        for process in (psutil.Process(dvc.pid), *psutil.Process(dvc.pid).children())[::-1]:
            process.kill()
    wait_until(lambda: not fresh.processes(), seconds=20)
    assert "Resuming from step" in fresh.run("dvc", "repro", "rl@hard")
    assert all(fresh.weights(model) == finished.weights(model) for model in ("sft", "broad", "hard"))


@pytest.mark.slow
def test_an_experiment_in_a_temporary_folder_reuses_the_cache_and_keeps_its_lineage(finished):
    finished.run("git", "add", "-A")
    finished.run("git", "commit", "-qm", "Results")
    finished.run("dvc", "exp", "run", "--temp", "-S", "rl.hard.steps=4")
    client = MlflowClient(f"sqlite:///{finished.folder}/.practicum/mlflow.db")
    experiment = [client.get_experiment_by_name("practicum").experiment_id]
    assert len(client.search_runs(experiment, "params.`rl.hard.steps` = '4' and run_name = 'rl@hard'")) == 1
    assert len(client.search_runs(experiment, "run_name = 'sft'")) == 1


@pytest.mark.slow
def test_sft_can_be_left_out(fresh):
    graph = fresh.yaml("dvc.yaml")
    for stage in ("collect", "curate", "sft", "evaluate_sft"):
        del graph["stages"][stage]
    graph["stages"]["report"]["deps"].remove("data/curated")
    YAML().dump(graph, fresh.folder / "dvc.yaml")
    fresh.set({"sft": None, "rl.broad.after": "base"})
    fresh.repro()
    assert list(fresh.json("reports/metrics.json")) == ["base", "broad", "hard", "final"]


@contextmanager
def user_interfaces(project):
    mlflow, prefect = free_port(), free_port()
    command = ["practicum", "ui", "--mlflow-port", str(mlflow), "--prefect-port", str(prefect)]

    def answers(url):
        try:
            return httpx.get(url).is_success
        except httpx.TransportError:
            return False

    with subprocess.Popen(command, cwd=project.folder, env=project.env) as ui:
        try:
            wait_until(
                lambda: answers(f"http://127.0.0.1:{mlflow}/") and answers(f"http://127.0.0.1:{prefect}/api/health")
            )
            yield f"http://127.0.0.1:{mlflow}", f"http://127.0.0.1:{prefect}/api"
        finally:
            ui.terminate()
    assert not project.processes()


@pytest.mark.slow
def test_the_users_own_servers_are_used_and_their_password_is_not_stored(model_folder, tmp_path):
    host, project = (Project(tmp_path / name, model_folder) for name in ("host", "user"))
    with user_interfaces(host) as (mlflow, prefect):
        project.env |= {"MLFLOW_TRACKING_URI": mlflow.replace("//", "//me:hunter2@"), "PREFECT_API_URL": prefect}
        output = project.run("dvc", "repro", "synthesize")
        run = mlflow_runs(mlflow)["synthesize"]
        flow = httpx.get(f"{prefect}/flow_runs/{run.data.tags['prefect_flow_run_id']}").json()
    assert flow["state_type"] == "COMPLETED"
    assert not any((project.folder / ".practicum" / name).exists() for name in ("mlflow.db", "prefect"))
    shutil.rmtree(project.folder / ".dvc/cache")
    output += project.run("dvc", "repro", "--force", "synthesize", fails=True)
    del project.env["PREFECT_API_URL"]
    output += project.run("dvc", "repro", "--force", "synthesize", fails=True)
    assert "PREFECT_API_URL does not answer" in output and "Check the server of MLFLOW_TRACKING_URI" in output
    assert "hunter2" not in output and "Traceback" not in output
    assert not [file for file in tmp_path.rglob("*") if file.is_file() and b"hunter2" in file.read_bytes()]
