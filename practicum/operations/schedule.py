"""Creates a schedule's work pool, queue, deployment and automations. Doing so again updates them."""

import asyncio
from contextlib import suppress
from datetime import timedelta
from typing import Any
from uuid import UUID

from dvc.repo import Repo
from prefect import get_client
from prefect.client.orchestration import PrefectClient
from prefect.client.schemas.actions import WorkPoolCreate
from prefect.client.schemas.objects import StateType
from prefect.client.schemas.schedules import CronSchedule
from prefect.events.actions import ChangeFlowRunState, SendNotification
from prefect.events.schemas.automations import AutomationCore, EventTrigger
from prefect.exceptions import ObjectAlreadyExists, ObjectNotFound
from prefect.types.entrypoint import EntrypointType
from prefect.workers.process import ProcessWorker
from pydantic import ValidationError

import practicum
from practicum.errors import PracticumError
from practicum.hashing import digest
from practicum.operations.commands import git_output
from practicum.operations.flows import Job, scheduled_flow
from practicum.project.code_hash import code_hash

_HEARTBEAT_SECONDS = 30
_SIGNS_OF_LIFE = ("Pending", "Submitting", "InfrastructurePending", "Running", "Cancelling", "heartbeat")
_EVENT = "prefect.flow-run."


def parse_schedule(cron: str, timezone: str) -> CronSchedule:
    try:
        return CronSchedule(cron=cron, timezone=timezone)
    except ValidationError as error:
        if error.errors()[0]["loc"] == ("timezone",):
            raise PracticumError(f"{timezone} is not a time zone. Write one such as Europe/Paris.") from None
        raise PracticumError(f'"{cron}" is not a cron schedule. Every night at two is "0 2 * * *".') from None


def check_job(job: Job) -> None:
    """Refuses now what would otherwise fail at night."""
    if job.flywheel and not job.push:
        raise PracticumError("--flywheel needs --push, as each round changes params.yaml.")
    if job.git_remote and not git_output("remote", "get-url", "--", job.git_remote):
        raise PracticumError(f"This project has no git remote named {job.git_remote}. Add it with `git remote add`.")
    if not git_output("check-ref-format", "--branch", job.ref) or job.ref.startswith("refs/"):
        raise PracticumError(f"'{job.ref}' is not the name of a branch, tag or commit. Set --ref.")
    if not job.git_remote and not git_output("rev-parse", "--verify", "--quiet", f"{job.ref}:dvc.yaml"):
        raise PracticumError(f"Git has no {job.ref} with a dvc.yaml. Commit the project, or set --ref.")
    if job.push and not git_output("ls-remote", "--", str(job.git_remote), f"refs/heads/{job.ref}"):
        raise PracticumError(f"--push needs a branch, and {job.git_remote} shows none named {job.ref}. Push it first.")
    if job.push and not Repo().config["core"].get("remote"):
        raise PracticumError("--push needs a default DVC remote. Add one with `dvc remote add --default`.")


def deploy(job: Job, schedule: CronSchedule, pool: str, notify: str | None) -> str:
    """Returns the deployment's version."""
    settings = digest(
        code_hash(scheduled_flow.__module__), job.model_dump(mode="json"), schedule.cron, schedule.timezone
    )
    version = f"{practicum.__version__}+{settings}"

    async def create() -> None:
        async with get_client() as client:
            block = await _notification_block(client, notify) if notify else None
            await _create_queue(client, pool, job.name)
            deployment = await scheduled_flow.ato_deployment(
                job.name,
                schedules=[schedule],
                parameters={"job": job.model_dump(mode="json")},
                version=version,
                work_pool_name=pool,
                work_queue_name=job.name,
                job_variables={
                    "env": {"PREFECT_FLOWS_HEARTBEAT_FREQUENCY": str(_HEARTBEAT_SECONDS), "DO_NOT_TRACK": "1"}
                },
                entrypoint_type=EntrypointType.MODULE_PATH,
            )
            await _create_automations(client, job.name, await deployment.aapply(), block)

    asyncio.run(create())
    return version


async def _create_queue(client: PrefectClient, pool: str, name: str) -> None:
    """The queue's limit keeps runs apart. A deployment's own limit would end a run when the server restarts."""
    with suppress(ObjectAlreadyExists):
        template = ProcessWorker.get_default_base_job_template()
        await client.create_work_pool(WorkPoolCreate(name=pool, type="process", base_job_template=template))
    with suppress(ObjectAlreadyExists):
        await client.create_work_queue(name, work_pool_name=pool)
    await client.update_work_queue((await client.read_work_queue_by_name(name, pool)).id, concurrency_limit=1)


async def _notification_block(client: PrefectClient, slug: str) -> UUID:
    kind, _, name = slug.partition("/")
    with suppress(ObjectNotFound):
        block = await client.read_block_document_by_name(name or "-", kind, include_secrets=False)
        if block.block_schema and "notify" in block.block_schema.capabilities:
            return block.id
    raise PracticumError(
        f"Prefect has no notification block {slug}. Create one under Blocks in its UI, and name it as TYPE/NAME."
    )


async def _create_automations(client: PrefectClient, name: str, deployment: UUID, block: UUID | None) -> None:
    ours = {
        "match": {"prefect.resource.id": f"{_EVENT}*"},
        "match_related": {"prefect.resource.id": f"prefect.deployment.{deployment}"},
    }
    silent = ours | {
        "posture": "Proactive",
        "after": [f"{_EVENT}{sign}" for sign in _SIGNS_OF_LIFE],
        "expect": [f"{_EVENT}*"],
        "for_each": ["prefect.resource.id"],
        "within": timedelta(seconds=3 * _HEARTBEAT_SECONDS),
    }
    failed = ours | {"expect": [f"{_EVENT}{state}" for state in ("Failed", "Crashed", "Late")]}
    subject = "Practicum: {{ deployment.name }} is {{ flow_run.state.name }}"
    body = "{{ flow_run.state.message }}\n{{ flow_run|ui_url }}"
    crash = ChangeFlowRunState(name=None, state=StateType.CRASHED, message="Its process has gone.", force=True)
    automations: dict[str, tuple[dict[str, Any], Any]] = {
        "free the queue from a dead run": (
            silent,
            crash,
        ),
        "notify": (failed, block and SendNotification(block_document_id=block, subject=subject, body=body)),
    }
    for purpose, (trigger, action) in automations.items():
        for earlier in await client.read_automations_by_name(title := f"practicum {name}: {purpose}"):
            await client.delete_automation(earlier.id)
        if action:
            await client.create_automation(
                AutomationCore(name=title, trigger=EventTrigger(**trigger), actions=[action])
            )
