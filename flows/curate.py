"""Chooses the collected episodes that SFT learns from."""

from prefect import flow

from practicum.operations.launch import flow_version, launch
from practicum.operations.lineage import stage_run
from practicum.settings import load_settings
from tasks.curate import check_episodes, filter_episodes


@flow(name="curate", version=flow_version("curate"))
def curate_flow() -> None:
    settings = load_settings()
    with stage_run("curate") as run:
        filter_episodes(settings, run)
        check_episodes(settings)


if __name__ == "__main__":
    launch(curate_flow)
