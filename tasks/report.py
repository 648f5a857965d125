import shutil
from pathlib import Path
from typing import Any

from prefect import task

from practicum.evaluation.report import Report
from practicum.evaluation.scores import Evaluation
from practicum.operations import layout
from practicum.operations.lineage import StageRun
from practicum.progress import console
from practicum.settings import Settings
from practicum.storage import read_episodes, read_json, read_problems


@task
def write_report(settings: Settings, run: StageRun) -> Report:
    problems = read_problems(layout.PROBLEMS)
    # A stage that was taken out of dvc.yaml has no outputs to report.
    models = [name for name in settings.model_names if (layout.EVALUATION / name).exists()]
    report = Report(
        settings.model.name,
        evaluations={name: Evaluation.read(layout.EVALUATION / name, problems) for name in models},
        histories={name: _optional(layout.TRAINING / f"{name}.json") for name in models},
        funnel=_optional(layout.CURATED / "funnel.json"),
        rejected_problems=_optional(layout.REJECTED_PROBLEMS),
    )
    report.write(layout.REPORTS)
    run.tag({"parent_model": report.best})
    run.log({"final": report.metrics["final"]})
    run.attach(layout.REPORTS / "index.html")
    return report


@task
def export_final(settings: Settings, best: str) -> None:
    final = layout.MODELS / "final"
    if best != "base":
        shutil.copytree(layout.MODELS / best, final, dirs_exist_ok=True)
        return
    from practicum.policy.model import load_policy  # torch takes seconds to import, and only this case needs it

    tools = read_episodes(layout.EVALUATION / best / "greedy.parquet")[0].tools
    load_policy(layout.MODELS / best, tools, settings.compute.precision).export(final)


def show_results(report: Report) -> None:
    console.print("", report.table(), "", soft_wrap=False)
    console.print("Report:  reports/index.html\nModel:   models/final\nLineage: practicum ui\n")


def _optional(path: Path) -> Any:
    return read_json(path) if path.exists() else {}
