"""Registers the final model, and makes it the champion if the evidence supports that."""

from prefect import flow

from practicum.errors import plain_errors
from practicum.settings import load_settings
from practicum.tracking.launch import flow_version, launch, tidy_up
from practicum.tracking.lineage import stage_run
from tasks.register import register_candidate, show_standing, unsettled


@flow(name="promote", version=flow_version("promote"))
def promote_flow() -> None:
    from tasks.promote import hold_contest  # it needs torch, which a run with nothing to decide should not wait for

    settings = load_settings()
    with stage_run("promote") as run:
        register_candidate(settings, run)
        if unsettled(settings):
            hold_contest(settings, run)


if __name__ == "__main__":
    with plain_errors():
        if undecided := unsettled(settings := load_settings()):
            launch(promote_flow)
        else:
            tidy_up()
        show_standing(settings, just_decided=undecided)
