"""Snapshots the data and makes verified problems from it."""

from prefect import flow

from practicum.operations.launch import flow_version, launch
from practicum.operations.lineage import stage_run
from practicum.settings import load_settings
from tasks.synthesize import check_problems, make_problems, snapshot_data


@flow(name="synthesize", version=flow_version("synthesize"))
def synthesize_flow() -> None:
    settings = load_settings()
    with stage_run("synthesize") as run:
        snapshot_data(settings)
        make_problems(settings, run)
        check_problems()


if __name__ == "__main__":
    launch(synthesize_flow)
