"""A tiny copy of the project, driven through the real `dvc` command."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
from ruamel.yaml import YAML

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
    def __init__(self, folder, model_folder):
        self.folder = folder
        ignored = shutil.ignore_patterns("__pycache__")
        for name in ("flows", "tasks"):
            shutil.copytree(ROOT / name, folder / name, ignore=ignored)
        (folder / ".dvc").mkdir()
        for name in ("dvc.yaml", "params.yaml", ".gitignore", ".dvcignore", ".dvc/config", ".dvc/.gitignore"):
            shutil.copy(ROOT / name, folder / name)
        shutil.copytree(model_folder, folder / "tiny-model")
        write_shop(folder / "shop")
        self.set(TINY)
        inherited = {
            key: value for key, value in os.environ.items() if not key.startswith(("PREFECT_", "MLFLOW_", "DVC_"))
        }
        self.env = inherited | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "PREFECT_HOME": str(folder / ".practicum/client"),
            **{f"GIT_{role}_{field}": "test" for role in ("AUTHOR", "COMMITTER") for field in ("NAME", "EMAIL")},
        }
        for command in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Start"]):
            self.run("git", *command)

    def set(self, changes):
        params = self.yaml("params.yaml")
        for key, value in changes.items():
            *parents, name = key.split(".")
            section = params
            for parent in parents:
                section = section[parent]
            section[name] = section.get(name, {}) | value if isinstance(value, dict) else value
        YAML().dump(params, self.folder / "params.yaml")

    def run(self, *command, fails=False):
        done = subprocess.run(
            command, cwd=self.folder, env=self.env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        assert bool(done.returncode) == fails, done.stdout
        return done.stdout

    def repro(self, *targets):
        """The stages whose commands ran."""
        return re.findall(r"Running stage '(.+?)'", self.run("dvc", "repro", *targets))

    def yaml(self, name):
        return YAML(typ="safe").load(self.folder / name)

    def json(self, name):
        return json.loads((self.folder / name).read_text())

    def weights(self, model):
        return (self.folder / "models" / model / "model.safetensors").read_bytes()

    def processes(self):
        return [p for p in psutil.process_iter(["cwd"]) if (p.info["cwd"] or "").startswith(str(self.folder))]
