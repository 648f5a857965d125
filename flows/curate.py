"""Chooses the collected episodes that SFT learns from."""

from prefect import flow

from practicum.project.left_out import left_out
from practicum.settings import load_settings
from practicum.tracking.launch import flow_version, launch
from practicum.tracking.lineage import stage_run
from tasks.curate import check_episodes, filter_episodes


@flow(name="curate", version=flow_version("curate"))
def curate_flow() -> None:
    settings = load_settings()
    with stage_run("curate") as run:
        filter_episodes(settings, run)
        check_episodes(settings, run)


if __name__ == "__main__" and not left_out("curate"):
    launch(curate_flow)
