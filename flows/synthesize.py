"""Snapshots the data and makes verified problems from it."""

from prefect import flow

from practicum.settings import load_settings
from practicum.tracking.launch import flow_version, launch
from practicum.tracking.lineage import stage_run
from tasks.synthesize import check_problems, snapshot_data, synthesize_problems


@flow(name="synthesize", version=flow_version("synthesize"))
def synthesize_flow() -> None:
    settings = load_settings()
    with stage_run("synthesize") as run:
        snapshot_data(settings, run)
        synthesize_problems(settings, run)
        check_problems(run)


if __name__ == "__main__":
    launch(synthesize_flow)
