"""The flows that drive the graph. They live in the library, as a worker runs them before it has a checkout."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from prefect import flow, get_client, task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.filters import FlowRunFilter
from prefect.runtime import deployment
from prefect.states import Cancelled, Completed
from pydantic import BaseModel

import practicum
from practicum.errors import PassingFault
from practicum.files import try_lock
from practicum.operations.checkout import Checkout
from practicum.operations.commands import Commands
from practicum.operations.reproduce import Reproduction
from practicum.progress import say
from practicum.project import layout
from practicum.tracking.launch import logging_to_prefect, publish

_RETRY_SECONDS = [20.0, 120.0, 600.0]


class Job(BaseModel):
    name: str
    project: Path  # on the worker's machine
    ref: str
    git_remote: str | None  # None fetches from the project itself
    push: bool
    flywheel: bool
    stall_minutes: float


@flow(name="reproduce", version=practicum.__version__)
def scheduled_flow(job: Job) -> Any:
    home = job.project / ".practicum" / "checkouts" / job.name
    with logging_to_prefect():
        if not (lock := try_lock(home)):
            return Completed(name="Skipped", message="The previous run is still going.")
        with lock:
            _drop_missed_runs()
            (home / "work").mkdir(exist_ok=True)
            sharing = {layout.HOME_VARIABLE: str(job.project)}
            reproduce_ref(job, Reproduction(Commands(home / "work", 60 * job.stall_minutes, sharing, [lock.fileno()])))


@flow(name="flywheel", version=practicum.__version__)
def flywheel_flow(rounds: int) -> None:
    with logging_to_prefect():
        reproduction = Reproduction(Commands(Path.cwd()))
        reproduction.run()
        for _ in range(rounds):
            reproduction.run_round()
        publish(reproduction.summary(), "The rounds' results")


def _is_passing(task: Any, task_run: Any, state: Any) -> bool:
    return isinstance(state.result(raise_on_failure=False), PassingFault)


@task(
    retries=len(_RETRY_SECONDS),
    retry_delay_seconds=_RETRY_SECONDS,
    retry_condition_fn=_is_passing,
    cache_policy=NO_CACHE,
)
def reproduce_ref(job: Job, reproduction: Reproduction) -> None:
    checkout = Checkout(job.project, job.ref, job.git_remote, reproduction.commands)
    say(f"Working on {job.ref} at {checkout.update()[:12]}.")
    if job.push:
        reproduction.before_promotion = checkout.publish
    reproduction.run()
    if job.flywheel and not reproduction.rounds:  # a retry finishes its round, and starts no other
        reproduction.run_round()
    publish(reproduction.summary(), "The run's results")


def _drop_missed_runs() -> None:
    """This run stands in for every other that is already due."""
    if not deployment.id:
        return
    due = FlowRunFilter.model_validate(
        {
            "deployment_id": {"any_": [deployment.id]},
            "state": {"type": {"any_": ["SCHEDULED"]}},
            "expected_start_time": {"before_": datetime.now(UTC)},
        }
    )
    with get_client(sync_client=True) as client:
        while missed := client.read_flow_runs(flow_run_filter=due):
            for run in missed:
                client.set_flow_run_state(run.id, Cancelled(message="Another run took its place."), force=True)
