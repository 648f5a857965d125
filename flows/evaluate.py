"""Scores one model on the held-out problems."""

import sys

from prefect import flow

from practicum.project.left_out import left_out
from practicum.settings import load_settings
from practicum.tracking.launch import flow_version, launch
from practicum.tracking.lineage import stage_run
from tasks.evaluate import evaluate_model


@flow(name="evaluate", version=flow_version("evaluate"))
def evaluate_flow(model: str) -> None:
    settings = load_settings()
    with stage_run(f"evaluate@{model}" if model in settings.rl else f"evaluate_{model}") as run:
        evaluate_model(settings, model, run)


if __name__ == "__main__" and not (sys.argv[1] == "sft" and left_out("evaluate_sft")):
    launch(evaluate_flow, model=sys.argv[1])
