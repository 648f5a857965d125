"""Plays reference solutions, recoveries and the base model's attempts in the environment."""

from prefect import flow

from practicum.project.left_out import left_out
from practicum.settings import load_settings
from practicum.tracking.launch import flow_version, launch
from practicum.tracking.lineage import stage_run
from tasks.collect import collect_episodes


@flow(name="collect", version=flow_version("collect"))
def collect_flow() -> None:
    settings = load_settings()
    with stage_run("collect") as run:
        collect_episodes(settings, run)


if __name__ == "__main__" and not left_out("collect"):
    launch(collect_flow)
