"""Writes the inputs of the next flywheel round, once, and pins them in params.yaml. It runs outside the graph."""

from prefect import flow

from practicum.project import layout
from practicum.project.agents import open_environment
from practicum.project.graph import dvc_hash
from practicum.settings import load_settings
from practicum.tracking.launch import flow_version, launch
from practicum.tracking.lineage import recorded_run
from tasks.round import open_round, pin_round, probe_champion, take_inbox, write_round


@flow(name="round", version=flow_version("round"))
def round_flow() -> None:
    settings = load_settings()
    settings.require_sql()
    number = settings.flywheel.round + 1
    if not layout.round_folder(number).exists():
        paths = [layout.ENVIRONMENTS, layout.PROBLEMS.parent, settings.flywheel.inbox]
        inputs = {path.as_posix(): dvc_hash(path) for path in paths if path.exists()}
        sections = {"seed", "compute", "sampler", "environments", "collect", "flywheel"}
        used = settings.model_dump(include=sections, mode="json")
        with (
            recorded_run(f"round {number}", inputs, used) as run,
            open_environment(settings) as environment,
            open_round(settings, number, environment, run) as made,
        ):
            take_inbox(settings, made)
            probe_champion(settings, made, run)
            write_round(made, run)
    pin_round(number)


if __name__ == "__main__":
    launch(round_flow)
