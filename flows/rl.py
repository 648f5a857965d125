"""Runs one of the RL stages in params.yaml."""

import sys

from prefect import flow

from practicum.settings import load_settings
from practicum.tracking.launch import flow_version, launch
from practicum.tracking.lineage import stage_run
from tasks.rl import reinforce


@flow(name="rl", version=flow_version("rl"))
def rl_flow(stage: str) -> None:
    settings = load_settings()
    with stage_run(f"rl@{stage}") as run:
        reinforce(settings, stage, run)


if __name__ == "__main__":
    launch(rl_flow, stage=sys.argv[1])
