import tempfile
from contextlib import closing
from functools import cache
from pathlib import Path

from practicum.hashing import digest
from practicum.progress import say
from practicum.project import layout
from practicum.project.graph import GraphStage
from practicum.settings import Settings
from practicum.storage import read_problems
from practicum.tracking import markdown
from practicum.tracking.lineage import StageRun
from practicum.tracking.registry import Registry, in_experiment, weights_hash
from practicum.tracking.store import Store
from tasks import task

FINAL = layout.MODELS / "final"


@cache
def contest_key() -> str:
    """Changes with anything that could change a decision about the same candidate, except the champion."""
    stage = GraphStage("promote")
    return digest(stage.input_hashes(), stage.parameters())


def unsettled(settings: Settings) -> bool:
    registry = Registry(Store(), settings.promote.name)
    version = registry.with_weights(weights_hash(FINAL))
    return not (version and registry.is_settled(version, contest_key()))


@task
def register_candidate(settings: Settings, run: StageRun) -> None:
    from practicum.project.agents import open_environment
    from practicum.pyfunc import package_agent

    registry, weights = Registry(run.store, settings.promote.name), weights_hash(FINAL)
    if not (version := registry.with_weights(weights)):
        tags = {"weights": weights, "dvc_hash": run.inputs[FINAL.as_posix()], "round": str(settings.flywheel.round)}
        tags["decision"] = "experiment" if in_experiment() else "pending"
        about = f"Lineage: {markdown.run_link('promote', run.store.experiment, run.run_id)}"
        with tempfile.TemporaryDirectory() as scratch, open_environment(settings) as environment:
            with closing(environment.open(read_problems(layout.PROBLEMS, "validation")[0])) as example:
                instructions = [message for message in example.prompt if message["role"] == "system"]
            package_agent(environment, settings, weights, Path(scratch, "agent"), instructions)
            version = registry.register(run.run_id, Path(scratch, "agent"), FINAL, tags, about)
    run.tag({"registered_model": version.name, "registered_version": version.version})


def show_standing(settings: Settings, just_decided: bool) -> None:
    registry = Registry(Store(), settings.promote.name)
    version, champion = registry.with_weights(weights_hash(FINAL)), registry.champion()
    assert version, "the stage registers every candidate"
    name, decision = f"Version {version.version}", version.tags["decision"]
    if champion and int(champion.version) == int(version.version):
        say(f"Champion: {version.name} version {version.version}, this run's final model.")
        return
    if "promoted" in version.tags:
        say(f"{name} has been the champion before, so only `practicum rollback` brings it back.")
    elif decision != "refused":
        say(f"{name} is registered. Experiments never move the alias.")
    elif not just_decided:
        say(f"{name} is refused. {version.tags['reason']}")
    say(f"Champion: {f'{champion.name} version {champion.version}' if champion else 'none yet'}.")
