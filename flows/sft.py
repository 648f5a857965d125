"""Fine-tunes the base model on the curated episodes."""

from prefect import flow

from practicum.project.left_out import left_out
from practicum.settings import load_settings
from practicum.tracking.launch import flow_version, launch
from practicum.tracking.lineage import stage_run
from tasks.sft import fine_tune


@flow(name="sft", version=flow_version("sft"))
def sft_flow() -> None:
    settings = load_settings()
    with stage_run("sft") as run:
        fine_tune(settings, run)


if __name__ == "__main__" and not left_out("sft"):
    launch(sft_flow)
