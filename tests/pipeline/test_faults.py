import subprocess
import time
from contextlib import ExitStack

import httpx
import pytest
from mlflow import MlflowClient

from tests.project import Project, free_port, mlflow_runs, user_interfaces, wait_until
from tests.soak import check_recovery, kill_once

ORDER = ["prepare", "synthesize", "collect", "curate", "sft", "rl@broad", "rl@hard"]


def checkpoints(project, model):
    return list(project.folder.glob(f".practicum/checkpoints/{model}/*/step-*/manifest.json"))


def test_a_fresh_clone_that_is_killed_three_times_ends_with_the_same_weights(finished, tmp_path):
    clone = finished.clone(tmp_path / "clone")
    clone.set({"checkpoints.every_seconds": 0})
    assert kill_once(clone, ORDER, "synthesize", lambda: time.sleep(4), "everything")
    assert kill_once(clone, ORDER, "sft", lambda: wait_until(lambda: checkpoints(clone, "sft")), "stage") == "sft"
    assert clone.left_running()
    clone.set({"checkpoints.every_seconds": 0.3, "tracking.traces": 1})  # logging may change
    assert kill_once(clone, ORDER, "rl@broad", lambda: wait_until(lambda: checkpoints(clone, "broad")), "dvc")
    assert "Resuming from step" in check_recovery(clone, finished)
    assert [clone.runs()[stage].info.status for stage in ("sft", "rl@broad")] == ["KILLED"] * 2
    resumed = clone.json("reports/runs/sft.json")["mlflow_run_id"]
    assert clone.mlflow().get_run(resumed).data.tags["resumed_from.run"] == clone.runs()["sft"].info.run_id
    assert len(clone.mlflow().get_metric_history(resumed, "loss")) == len(finished.json("reports/training/sft.json"))


@pytest.mark.slow
def test_a_second_run_in_the_folder_is_refused_and_a_changed_setting_starts_afresh(project):
    project.set({"sft.epochs": 150})
    first = project.start("dvc", "repro", "sft")
    wait_until(lambda: len(list(project.folder.glob(".practicum/checkpoints/sft/*"))) == 2)
    assert "is busy" in project.run("dvc", "repro", fails=True)
    assert "A run is going on" in project.run("practicum", "gc", fails=True)
    output = first.communicate()[0]
    assert first.returncode == 0 and "Resuming" not in output
    assert len(project.json("reports/training/sft.json")) == 300


@pytest.mark.slow
def test_a_disk_that_fills_during_training_is_named_and_costs_nothing(finished, project):
    if subprocess.run(["sh", "-c", "unshare -rm true"]).returncode:
        pytest.skip("a small disk needs a mount namespace")
    project.set({"checkpoints.every_seconds": 0})
    script = """
        cd .practicum/checkpoints && mount -t tmpfs -o size=20m none "$PWD" && cd ../..
        (until ls .practicum/checkpoints/sft/*/step-*5/manifest.json; do sleep 0.01; done
         while :; do cat /dev/zero >> .practicum/checkpoints/filler; done) > /dev/null 2>&1 &
        dvc repro --force --single-item sft && exit 1
        kill $! && sleep 1 && rm .practicum/checkpoints/filler
        dvc repro --force --single-item sft"""
    output = project.run("unshare", "-rm", "sh", "-c", script)
    assert "The disk is full" in output and "Resuming from step" in output and "Traceback" not in output
    assert project.weights("sft") == finished.weights("sft")


@pytest.mark.slow
def test_training_outlasts_an_outage_of_both_servers_and_its_records_arrive_later(fresh, model_folder, tmp_path):
    host, ports = Project(tmp_path / "host", model_folder), (free_port(), free_port())
    fresh.set({"sft.epochs": 300, "checkpoints.every_seconds": 1})
    fresh.without_rl()
    with ExitStack() as servers:
        mlflow, prefect = servers.enter_context(user_interfaces(host, ports))
        fresh.env |= {"MLFLOW_TRACKING_URI": mlflow, "PREFECT_API_URL": prefect}
        dvc = fresh.start("dvc", "repro", "sft")
        wait_until(lambda: checkpoints(fresh, "sft"), seconds=300)
    output = dvc.communicate(timeout=200)[0]
    assert dvc.returncode == 0 and "MLflow does not answer" in output and "Traceback" not in output, output
    assert "exited with 75" in fresh.run("dvc", "repro", fails=True)
    with user_interfaces(host, ports):
        assert "sft" not in fresh.repro()
        run, client = mlflow_runs(mlflow)["sft"], MlflowClient(mlflow)
        assert run.info.status == "FINISHED" and len(client.get_metric_history(run.info.run_id, "loss")) == 600
        assert (
            httpx.get(f"{prefect}/flow_runs/{run.data.tags['prefect_flow_run_id']}").json()["state_type"] == "COMPLETED"
        )
        assert " 0 not checked, 0 wrong" in fresh.run("practicum", "lineage")
    assert not (fresh.folder / ".practicum/mlflow.db").exists()
