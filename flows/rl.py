"""Runs one of the RL stages in params.yaml."""

from prefect import flow

from practicum.operations.launch import flow_version, launch
from practicum.operations.lineage import stage_run
from practicum.settings import load_settings
from tasks.rl import reinforce


@flow(name="rl", version=flow_version("rl"))
def rl_flow(stage: str) -> None:
    settings = load_settings()
    with stage_run(f"rl@{stage}") as run:
        reinforce(settings, stage, run)


if __name__ == "__main__":
    launch(rl_flow)
