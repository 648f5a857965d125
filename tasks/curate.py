from prefect import task

from practicum.curation.gates import gate_curated
from practicum.curation.rules import curate
from practicum.operations import layout
from practicum.operations.lineage import StageRun
from practicum.settings import Settings


@task
def filter_episodes(settings: Settings, run: StageRun) -> None:
    run.log({"episodes": curate(layout.COLLECTED, layout.PROBLEMS, settings.curate, layout.CURATED)})


@task
def check_episodes(settings: Settings) -> None:
    episodes = layout.CURATED / "episodes.parquet"
    gate_curated(episodes, layout.PROBLEMS, settings.curate.max_episode_tokens, layout.DATA_DOCS / "curated")
