from practicum.curation.gates import gate_curated
from practicum.curation.rules import curate
from practicum.project import layout
from practicum.settings import Settings
from practicum.tracking.lineage import StageRun
from tasks import task
from tasks.gates import record_gate


@task
def filter_episodes(settings: Settings, run: StageRun) -> None:
    funnel = curate(layout.COLLECTED, layout.PROBLEMS, settings.curate, layout.CURATED)
    run.log({"episodes": funnel})
    run.note("note.filters", f"Episodes: {', '.join(f'{count} {name}' for name, count in funnel.items() if count)}.")


@task
def check_episodes(settings: Settings, run: StageRun) -> None:
    episodes = layout.CURATED / "episodes.parquet"
    docs = layout.DATA_DOCS / "curated"
    record_gate(run, gate_curated(episodes, layout.PROBLEMS, settings.curate, docs), docs)
