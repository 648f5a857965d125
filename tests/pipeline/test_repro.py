"""`dvc repro` on a tiny model, through the real Prefect, MLflow, Great Expectations and DeepSpeed."""

import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import httpx
import pytest
from transformers import AutoModelForCausalLM, AutoTokenizer

from practicum.storage import read_episodes, write_episodes
from tests.project import Project, mlflow_runs, user_interfaces

STAGES = {"synthesize", "collect", "curate", "sft", "rl@broad", "rl@hard", "report", "promote"}
STAGES |= {"evaluate_base", "evaluate_sft", "evaluate@broad", "evaluate@hard"}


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
    card = (final / "README.md").read_text()
    assert f"| test | 6 | {metrics['final']['test']['pass_at_1']:.1%}" in card and "## Limits" in card
    assert finished.versions()[0].tags["weights"] in card
    assert "reports/index.html" in finished.output and "Traceback" not in finished.output
    assert all((finished.folder / f"reports/data_docs/{name}/index.html").exists() for name in ("problems", "curated"))
    assert "pass_at_1" in finished.run("dvc", "metrics", "show")
    finished.run("dvc", "plots", "show")
    assert "RL reward" in (finished.folder / "dvc_plots/index.html").read_text()
    assert finished.survivors == [] == finished.left_running()
    assert finished.run("git", "status", "--porcelain").split() == ["??", "dvc.lock"]


def test_mlflow_and_prefect_hold_the_lineage_of_every_stage(finished):
    runs, lock = finished.runs(), finished.yaml("dvc.lock")["stages"]
    with closing(sqlite3.connect(finished.folder / ".practicum/prefect/prefect.db")) as prefect:
        flows = {row[0]: row[1:] for row in prefect.execute("select id, flow_version, state_type from flow_run")}
        with_tasks = {flow for (flow,) in prefect.execute("select flow_run_id from task_run")}
        assert prefect.execute("select message from log where level >= 30").fetchall() == []
    assert set(runs) == STAGES
    for name, run in runs.items():
        tags = run.data.tags
        assert run.info.status == "FINISHED" and run.data.params and run.data.metrics
        assert flows[tags["prefect_flow_run_id"]] == (tags["code_version"], "COMPLETED")
        assert tags["prefect_flow_run_id"] in with_tasks
        assert tags["mlflow.source.git.commit"] == finished.run("git", "rev-parse", "HEAD").strip()
        for kind, entries in (("input", lock[name]["deps"]), ("output", lock[name].get("outs", []))):
            for entry in (entry for entry in entries if not entry["path"].startswith("reports/runs")):
                assert tags[f"{kind}.{entry['path']}"] == entry["md5"]
    hard = runs["rl@hard"].data
    assert (hard.tags["parent_model"], hard.params["rl.hard.steps"]) == ("broad", "3")
    assert hard.tags["upstream_run.models/broad"] == runs["rl@broad"].info.run_id


def test_promotion_plays_validation_again_only_if_the_evaluation_is_out_of_date(project):
    def rival_score():
        client = project.mlflow()
        client.delete_registered_model("sql-agent")
        project.run("dvc", "repro", "--single-item", "promote")
        return client.get_run(project.versions()[0].run_id).data.metrics["rival.score"]

    file = project.folder / "reports/evaluation/base/greedy.parquet"
    write_episodes([replace(episode, rewards={"correct": 1.0}) for episode in read_episodes(file)], file)
    assert rival_score() == 1
    project.set({"evaluate.max_tokens": 40})
    assert rival_score() == 0


def test_a_second_run_does_nothing(project):
    project.set({"checkpoints.every_seconds": 7, "tracking.traces": 1})
    assert project.repro() == [] and set(project.runs()) == STAGES


def test_extra_steps_rerun_that_stage_and_what_follows_from_where_it_ended_and_can_be_undone(project):
    before = project.weights("hard"), project.json("reports/runs/rl_hard.json")
    project.run("practicum", "continue", "hard", "--steps", "2")
    assert project.repro() == ["rl@hard", "evaluate@hard", "report"]
    assert project.weights("hard") != before[0]
    assert [row["step"] for row in project.json("reports/training/hard.json")] == [1, 2, 3, 4, 5]
    continued = project.mlflow().get_run(project.json("reports/runs/rl_hard.json")["mlflow_run_id"]).data
    assert (continued.tags["resumed_from.run"], continued.tags["resumed_from.step"]) == (
        before[1]["mlflow_run_id"],
        "3",
    )
    assert continued.params["rl.hard.extra_steps"] == "[2]"
    project.set({"rl.hard.extra_steps": []})
    assert project.repro() == []
    assert (project.weights("hard"), project.json("reports/runs/rl_hard.json")) == before


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rl.hard.group_size": 1}, "rl.hard.group_size is 1"),
        ({"sft.epoks": 1}, "sft.epoks is not a setting"),
        ({"data.path": "absent"}, "data.path is absent, which does not exist"),
        ({"data.questions": "absent.csv"}, "data.questions names absent.csv"),
        ({"data.path": "tiny-model/config.json"}, "is not a SQLite, DuckDB, CSV, Excel"),
    ],
)
def test_bad_input_stops_before_any_stage(fresh, changes, message):
    fresh.set(changes)
    output = fresh.run("dvc", "repro", fails=True)
    assert output.count(message) == 1 and "Traceback" not in output and "Running stage 'synthesize'" not in output


def test_an_empty_curated_set_gives_one_message_and_earlier_results_come_back(project):
    curated = project.folder / "data/curated/episodes.parquet"
    before = curated.read_bytes()
    project.set({"curate.max_episode_tokens": 1})
    output = project.run("dvc", "repro", fails=True)
    assert output.count("No episode is left") == 1 and "Traceback" not in output
    project.set({"curate.max_episode_tokens": 500})
    project.run("dvc", "checkout", "--force")
    assert curated.read_bytes() == before and project.repro() == []


@pytest.mark.slow
def test_an_experiment_in_a_temporary_folder_reuses_the_cache_and_keeps_its_lineage(project):
    project.run("git", "add", "-A")
    project.run("git", "commit", "-qm", "Results")
    project.set({"promote.tolerance": dict.fromkeys(["tool_errors", "forbidden", "canary", "pass_at_k"], 1)})
    project.run("dvc", "exp", "run", "--temp", "-S", "rl.hard.steps=4")
    client = project.mlflow()
    experiment = [client.get_experiment_by_name("practicum").experiment_id]
    assert len(client.search_runs(experiment, "params.`rl.hard.steps` = '4' and run_name = 'rl@hard'")) == 1
    assert len(client.search_runs(experiment, "run_name = 'sft'")) == 1
    assert [version.tags["decision"] for version in project.versions()] == ["promoted", "experiment"]
    assert project.champion() == 1


@pytest.mark.slow
def test_sft_can_be_left_out_and_put_back(fresh):
    sft = fresh.yaml("params.yaml")["sft"]
    fresh.without_rl()
    fresh.set({"sft": None})
    fresh.repro()
    assert list(fresh.json("reports/metrics.json")) == ["base", "final"] and "collect" not in fresh.runs()
    fresh.set({"sft": sft})
    fresh.repro()
    assert list(fresh.json("reports/metrics.json")) == ["base", "sft", "final"]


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
