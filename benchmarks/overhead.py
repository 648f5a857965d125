"""What imports, Prefect, DVC, MLflow and Great Expectations add: `dvc repro`, against the same work in one process.

It keeps the default graph, data and model. Unless `--full` is given it makes the work itself small, so that the noise
of a long run does not drown the difference.
"""

import os
import shutil
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import Mock, patch

from benchmarks import run
from benchmarks.flagship import dvc
from benchmarks.harness import compare, medians, timed
from benchmarks.tables import Measurement
from practicum.project import layout
from practicum.settings import change_settings, load_settings

_PROJECT = ("dvc.yaml", "params.yaml", ".gitignore", ".dvcignore", ".dvc/config", "flows", "tasks")
_SMALL = {"synthesize.train": 26, "synthesize.validation": 2, "synthesize.test": 2, "collect.references": 8}
_SMALL |= {"collect.attempts": 0, "evaluate.max_tokens": 4, "evaluate.pass_at_k_problems": 0}
_SMALL |= {"promote.guard_problems": 1}
_SMALL_RL = {"steps": 1, "problems_per_step": 2, "max_tokens": 4, "pool": "all"}


@contextmanager
def fresh_project(full: bool) -> Iterator[None]:
    settings = load_settings()
    changes: dict[str, Any] = {"data.path": str(settings.data.path.resolve())}
    changes |= {"model.name": str(model.resolve())} if (model := Path(settings.model.name)).is_dir() else {}
    if not full:
        changes |= _SMALL | {f"rl.{stage}.{key}": value for stage in settings.rl for key, value in _SMALL_RL.items()}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, ".dvc").mkdir()
        for name in _PROJECT:
            (shutil.copytree if Path(name).is_dir() else shutil.copy)(name, Path(folder, name))
        with chdir(folder):
            change_settings(changes)
            subprocess.run(["git", "init", "--quiet"], check=True)
            yield


def pipeline(full: bool, repeats: int) -> Measurement:
    for name in ("MLFLOW_TRACKING_URI", "PREFECT_API_URL"):  # its models must not reach a shared registry
        os.environ.pop(name, None)

    def once() -> dict[str, float]:
        with fresh_project(full), timed(measured := dict[str, float]()):
            dvc("repro")
        return measured

    return medians(once() for _ in range(repeats))


def bare(full: bool) -> Measurement:
    """Calls each task's own function, with nothing to record it and no gates."""
    import torch

    from practicum.learning.engine import build_engine
    from practicum.project.prepare import prepare
    from tasks import collect, curate, evaluate, promote, report, rl, sft, synthesize

    warm: Any = torch.nn.Linear(1, 1)
    build_engine(warm, torch.float32, load_settings().learner)  # imports DeepSpeed
    with fresh_project(full), patch("tasks.report.run_file_behind", return_value=None):
        settings = load_settings()
        hashes = {
            str(path): str(path) for path in (settings.data.path, *(layout.MODELS / n for n in settings.model_names))
        }
        nothing = Mock(inputs=defaultdict(str, hashes), parameters={}, run_id="")
        prepare(settings, ["synthesize", "evaluate"])
        with timed(measured := dict[str, float]()):
            for task in (
                synthesize.snapshot_data,
                synthesize.synthesize_problems,
                collect.collect_episodes,
                curate.filter_episodes,
            ):
                task.fn(settings, nothing)
            if settings.sft:
                sft.fine_tune.fn(settings, nothing)
            for stage in settings.rl:
                rl.reinforce.fn(settings, stage, nothing)
            for model in settings.model_names:
                evaluate.evaluate_model.fn(settings, model, nothing)
            report.export_final.fn(settings, report.write_report.fn(settings, nothing), nothing)
            promote.examine(settings, promote.FINAL, None, nothing)
    return dict(measured)


def main(full: bool = False, repeats: int = 1) -> None:
    if not load_settings().data.path.exists():
        dvc("repro", "prepare")
    compare("overhead", partial(pipeline, full, repeats), {"bare work": partial(bare, full)}, with_difference=True)


if __name__ == "__main__":
    run(main)
