"""A tiny copy of the project, driven through the real `dvc` command."""

import json
import os
import re
import shutil
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import httpx
import psutil
from mlflow import MlflowClient
from ruamel.yaml import YAML

from practicum.tracking.owner import alive
from tests.support import ROOT, write_shop

_RL = {"steps": 3, "problems_per_step": 8, "group_size": 8, "validate_every": 2, "validation_problems": 4}
_RL |= {"learning_rate": 1e-4, "max_tokens": 200, "temperature": 1.15, "pool": "all", "max_turns": 2}
TINY = {
    "data.path": "shop",
    "model.name": "tiny-model",
    "synthesize": {"train": 13, "validation": 4, "test": 6},
    "collect": {"references": 13, "attempts": 2, "max_tokens": 200},
    "curate.max_episode_tokens": 500,
    "sft": {"epochs": 50, "batch_episodes": 7, "learning_rate": 5e-3},
    "rl.broad": _RL,
    "rl.hard": _RL,
    "evaluate": {"pass_at_k_problems": 2, "pass_at_k_samples": 2, "max_tokens": 48},
    "promote": {"guard_problems": 2, "min_gain": -1},
    "flywheel": {"attempts": 13, "successes": 4, "variants": 1},
    "tracking.traces": 2,
}


class Project:
    def __init__(self, folder, model_folder=None):
        """Without a model, it is a folder that already holds a project."""
        self.folder = folder
        inherited = {
            key: value
            for key, value in os.environ.items()
            if not key.startswith(("PREFECT_", "MLFLOW_", "DVC_", "GLOO_"))
        }
        self.env = inherited | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "PREFECT_HOME": str(folder / ".practicum/client"),
            "SHELL": "/bin/sh",  # as under cron: it stays between DVC and the stage
            **{f"GIT_{role}_{field}": "test" for role in ("AUTHOR", "COMMITTER") for field in ("NAME", "EMAIL")},
        }
        if model_folder:
            self._create(model_folder)

    def _create(self, model_folder):
        for name in ("flows", "tasks"):
            shutil.copytree(ROOT / name, self.folder / name, ignore=shutil.ignore_patterns("__pycache__"))
        (self.folder / ".dvc").mkdir()
        for name in ("dvc.yaml", "params.yaml", ".gitignore", ".dvcignore", ".dvc/config", ".dvc/.gitignore"):
            shutil.copy(ROOT / name, self.folder / name)
        shutil.copytree(model_folder, self.folder / "tiny-model")
        write_shop(self.folder / "shop")
        self.set(TINY)
        self.run("git", "init", "-qb", "main")
        self.commit()

    def commit(self):
        self.run("git", "add", "-A")
        self.run("git", "commit", "-qm", "Change")

    def clone(self, folder, source=None):
        self.run("git", "clone", "-qb", "main", str(source or self.folder), str(folder))
        return Project(folder)

    def copy(self, folder):
        """With its results. MLflow stores absolute paths, which are moved along."""
        shutil.copytree(self.folder, folder)
        columns = ("experiments.artifact_location", "runs.artifact_uri", "trace_tags.value")
        with closing(sqlite3.connect(folder / ".practicum/mlflow.db")) as store, store:
            for table, _, column in (
                name.partition(".") for name in (*columns, "model_versions.source", "model_versions.storage_location")
            ):
                store.execute(f"update {table} set {column} = replace({column}, ?, ?)", (str(self.folder), str(folder)))
        return Project(folder)

    def without_rl(self):
        params = self.yaml("params.yaml")
        YAML().dump(params | {"rl": {}}, self.folder / "params.yaml")

    def set(self, changes):
        params = self.yaml("params.yaml")
        for key, value in changes.items():
            *parents, name = key.split(".")
            section = params
            for parent in parents:
                section = section[parent]
            section[name] = (section.get(name) or {}) | value if isinstance(value, dict) else value
        YAML().dump(params, self.folder / "params.yaml")

    def run(self, *command, fails=False):
        done = subprocess.run(
            command, cwd=self.folder, env=self.env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        assert bool(done.returncode) == fails, done.stdout
        return done.stdout

    def repro(self, *targets):
        """The stages whose commands ran, apart from the two that always do."""
        started = re.findall(r"Running stage '(.+?)'", self.run("dvc", "repro", *targets))
        return [stage for stage in started if stage not in ("prepare", "promote")]

    def start(self, *command):
        return psutil.Popen(
            command, cwd=self.folder, env=self.env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )

    def mlflow(self):
        return MlflowClient(f"sqlite:///{self.folder}/.practicum/mlflow.db")

    def runs(self):
        return mlflow_runs(self.mlflow().tracking_uri)

    def versions(self):
        return sorted(self.mlflow().search_model_versions(), key=lambda version: int(version.version))

    def champion(self):
        return int(self.mlflow().get_model_version_by_alias("sql-agent", "champion").version)

    def left_running(self):
        """Runs that MLflow or Prefect still holds to be going on."""
        client = self.mlflow()
        runs = client.search_runs([client.get_experiment_by_name("practicum").experiment_id], "status = 'RUNNING'")
        with closing(sqlite3.connect(self.folder / ".practicum/prefect/prefect.db")) as prefect:
            query = "select name from {} where state_type in ('PENDING', 'RUNNING')"
            flows = [row for table in ("flow_run", "task_run") for row in prefect.execute(query.format(table))]
        return [run.info.run_name for run in runs] + flows

    def yaml(self, name):
        return YAML(typ="safe").load(self.folder / name)

    def json(self, name):
        return json.loads((self.folder / name).read_text())

    def weights(self, model):
        return (self.folder / "models" / model / "model.safetensors").read_bytes()

    def processes(self):
        return [p for p in psutil.process_iter(["cwd"]) if Path(p.info["cwd"] or "/").is_relative_to(self.folder)]


def mlflow_runs(uri):
    client = MlflowClient(uri)
    runs = client.search_runs([client.get_experiment_by_name("practicum").experiment_id], order_by=["start_time DESC"])
    return {run.info.run_name: run for run in runs}  # each stage's first run


def wait_until(condition, seconds=180, every=0.1):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(every)
    return found


def kill_all(process):
    for member in [process, *process.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            member.kill()


def chromium():
    found = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert found, "install Chromium, as with `apt install chromium`"
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def answers(url):
    try:
        return httpx.get(url).is_success
    except httpx.TransportError:
        return False


@contextmanager
def user_interfaces(project, ports=None):
    mlflow, prefect = ports or (free_port(), free_port())
    command = ["practicum", "ui", "--mlflow-port", str(mlflow), "--prefect-port", str(prefect)]
    addresses = f"http://127.0.0.1:{mlflow}", f"http://127.0.0.1:{prefect}/api"
    with psutil.Popen(command, cwd=project.folder, env=project.env) as ui:
        try:
            wait_until(lambda: answers(addresses[0]) and answers(f"{addresses[1]}/health"), every=0.5)
            servers = ui.children(recursive=True)
            yield addresses
        finally:
            ui.terminate()
    assert not [server for server in servers if alive(server.pid)]
