"""The `practicum` command. Each subcommand imports what it needs, so that `--help` is quick."""

import re
import shlex
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from practicum.errors import PracticumError, plain_errors, without_passwords
from practicum.settings import change_settings, load_settings

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
_PREFECT_PORT = 4200


@app.callback()
def main() -> None:
    """Turn a base language model into a tool-using agent. Train with `dvc repro`."""


@contextmanager
def _in_project() -> Iterator[None]:
    with plain_errors():
        if not Path("dvc.yaml").exists():
            raise PracticumError("There is no dvc.yaml here. Run this in the project's root folder.")
        yield


def _plain_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,63}", name):
        raise typer.BadParameter("use up to 64 letters, digits, dots, dashes and underscores")
    return name


@app.command()
def ui(
    mlflow_port: Annotated[int, Option(min=1, max=65535)] = 5000,
    prefect_port: Annotated[int, Option(min=1, max=65535)] = _PREFECT_PORT,
) -> None:
    """Run this project's MLflow and Prefect servers and their UIs, on loopback, until Ctrl-C."""
    from practicum.operations.ui import serve

    with _in_project():
        serve(mlflow_port, prefect_port)


@app.command()
def schedule(
    cron: Annotated[str, Option(help='When to run, such as "0 2 * * *".')],
    timezone: Annotated[str, Option(help="The schedule's time zone.")] = "UTC",
    name: Annotated[str, Option(help="The deployment's name. Default: this folder's.")] = "",
    ref: Annotated[str, Option(help="The git branch, tag or commit to run. Default: the current branch.")] = "",
    git_remote: Annotated[str, Option(help="Fetch from this remote. Default: this folder; origin with --push.")] = "",
    push: Annotated[bool, Option("--push", help="Commit dvc.lock, and push to DVC and git, before promoting.")] = False,
    flywheel: Annotated[bool, Option("--flywheel", help="Add one flywheel round to each run.")] = False,
    notify: Annotated[str, Option(help="A Prefect notification block, TYPE/NAME, for failed or stalled runs.")] = "",
    stall_minutes: Annotated[float, Option(min=0.01, max=1e5, help="Fail a run that is silent for this long.")] = 60,
    pool: Annotated[str, Option(help="The work pool.", callback=_plain_name)] = "practicum",
    project: Annotated[Path | None, Option(help="The project's clone on the worker's machine. Default: here.")] = None,
) -> None:
    """Reproduce the graph on a schedule, in a checkout of its own."""
    from prefect.settings import get_current_settings

    from practicum.operations.commands import git_output
    from practicum.operations.flows import Job
    from practicum.operations.schedule import check_job, deploy, parse_schedule
    from practicum.tracking.launch import prefect_server

    with _in_project():
        job = Job(
            name=_plain_name(name or re.sub(r"[^\w.-]+", "-", Path.cwd().name).strip(".-")[:64]),
            project=(project or Path()).absolute(),
            ref=ref or git_output("branch", "--show-current"),
            git_remote=git_remote or ("origin" if push else None),
            push=push,
            flywheel=flywheel,
            stall_minutes=stall_minutes,
        )
        when, server = parse_schedule(cron, timezone), get_current_settings().api.url
        check_job(job)
        with prefect_server():
            version = deploy(job, when, pool, notify or None)
    typer.echo(f'Scheduled reproduce/{job.name}, version {version}: {job.ref}, at "{cron}" ({timezone}).')
    if not server:
        typer.echo("Keep the Prefect server running, in this folder:\n  practicum ui")
    address = shlex.quote(without_passwords(server or f"http://127.0.0.1:{_PREFECT_PORT}/api"))
    typer.echo(f"Start a worker:\n  DO_NOT_TRACK=1 PREFECT_API_URL={address} prefect worker start --pool {pool}")


@app.command()
def flywheel(rounds: Annotated[int, Option(min=1, help="New rounds to run.")] = 1) -> None:
    """Train on the champion's successes, fresh problems around its failures, and the inbox."""
    from practicum.operations.flows import flywheel_flow
    from practicum.tracking.launch import launch

    with _in_project():
        launch(flywheel_flow, rounds=rounds)


@app.command("continue")
def continue_stage(
    stage: Annotated[str, Argument(help="sft, or an RL stage's name.")],
    steps: Annotated[int, Option(min=1, help="Steps to add.")],
) -> None:
    """Add steps to a finished training stage. The next `dvc repro` runs only those steps of it."""
    with _in_project():
        settings, stage = load_settings(), stage.removeprefix("rl@")
        if not (config := settings.sft if stage == "sft" else settings.rl.get(stage)):
            raise PracticumError(
                f"{stage} is not a training stage. Name one of: {', '.join(settings.model_names[1:])}."
            )
        key = "sft.extra_steps" if stage == "sft" else f"rl.{stage}.extra_steps"
        change_settings({key: [*config.extra_steps, steps]})
    typer.echo(f"{key} is now {[*config.extra_steps, steps]}. Run `dvc repro`.")


@app.command()
def rollback(
    version: Annotated[int | None, Argument(help="Default: the version that the champion replaced.")] = None,
) -> None:
    """Make an earlier version the champion again."""
    from practicum.tracking.registry import Registry
    from practicum.tracking.store import Store

    with _in_project():
        old, new = Registry(Store(), load_settings().promote.name).roll_back(version)
    typer.echo(f"The champion of {new.name} is now version {new.version}, in place of version {old.version}.")


@app.command()
def lineage(
    version: Annotated[int | None, Argument(help="Default: the champion, or else the newest version.")] = None,
    settings: Annotated[bool, Option("--settings", help="Also list each run's settings.")] = False,
) -> None:
    """Show what a registered version was made from, and verify the hashes against the files."""
    from practicum.operations.audit import Audit
    from practicum.tracking.registry import Registry
    from practicum.tracking.store import Store

    with _in_project():
        registry = Registry(store := Store(), load_settings().promote.name)
        if version is None and not registry.champion() and (versions := registry.versions()):
            version = int(versions[-1].version)
        Audit(store, registry, settings).show(registry.version(version))


@app.command()
def gc(
    dry_run: Annotated[bool, Option("--dry-run", help="List what would be deleted.")] = False,
    keep_days: Annotated[float, Option(min=0, help="Keep outputs, traces and progress newer than this.")] = 7,
) -> None:
    """Reclaim disk space. What registered versions need is kept."""
    from practicum.operations.garbage import find_garbage
    from practicum.tracking.store import Store, tracking_errors

    with _in_project(), tracking_errors(), ExitStack() as locks:
        for garbage in find_garbage(Store(), keep_days, locks):
            if not dry_run:
                garbage.delete()
            size = "" if garbage.size is None else f" ({garbage.size / 1e6:,.1f} MB)"
            typer.echo(f"{'Would delete' if dry_run else 'Deleted'} {garbage.count} {garbage.kind}{size}.")
