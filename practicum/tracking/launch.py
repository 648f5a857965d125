"""Runs a flow from the command line: on its own, or as a subflow of the flow that called DVC."""

import contextvars
import gc
import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import wraps
from typing import Any
from uuid import UUID

import httpx
from prefect import Flow, Task, get_client, get_run_logger
from prefect.artifacts import create_markdown_artifact
from prefect.flow_engine import run_flow
from prefect.settings import PREFECT_API_URL, get_current_settings, temporary_settings
from prefect.states import Pending

import practicum
from practicum.errors import PassingFault, PracticumError, plain_errors
from practicum.progress import log, say
from practicum.project.code_hash import code_hash
from practicum.tracking.attempts import abandoned, close_abandoned, this_attempt
from practicum.tracking.prefect_server import local_server_url
from practicum.tracking.store import Store

PARENT_VARIABLE = "PRACTICUM_PARENT_FLOW_RUN"
_START_SECONDS, _EXIT_SECONDS = 300, 30
_UNTOLD = "Prefect does not answer. The stage has finished, and the next one to run will tell it so."


def flow_version(name: str) -> str:
    return f"{practicum.__version__}+{code_hash(f'flows.{name}')}"


def launch(flow: Flow[..., Any], **parameters: Any) -> None:
    gc.freeze()  # what was imported is then not searched for garbage, now or at exit
    gc.set_threshold(100_000)
    with plain_errors(), prefect_server():
        attempt = this_attempt()
        flow.fn = _exiting_soon_after(flow.fn)
        try:
            state = run_flow(flow, _create_run(flow, parameters, attempt.tag), parameters, return_type="state")
        except httpx.HTTPError:
            if not attempt.work_done:
                raise
            say(_UNTOLD)
            return
        attempt.end()
        state.result()  # type: ignore[union-attr]
    gc.freeze()


def _exiting_soon_after(function: Callable[..., Any]) -> Callable[..., Any]:
    """In an outage Prefect retries for minutes, and DVC cannot store the outputs until this process ends."""

    def exit_later() -> None:
        time.sleep(_EXIT_SECONDS)
        say(_UNTOLD)
        os._exit(0)

    @wraps(function)
    def run(*arguments: Any, **options: Any) -> Any:
        result = function(*arguments, **options)
        threading.Thread(target=exit_later, daemon=True).start()
        return result

    return run


def tidy_up() -> None:
    """For a run that launches no flow. It starts a server only if an earlier run left something open."""
    if list(abandoned(store := Store())):
        with prefect_server():
            close_abandoned(store)


@contextmanager
def prefect_server() -> Iterator[None]:
    """The configured server, or else a local one for as long as this run lasts."""
    # Prefect's log still goes to its server. Here it would repeat each error with a traceback.
    for handler in logging.getLogger().handlers:
        handler.addFilter(lambda record: not record.name.startswith("prefect"))
    configured = get_current_settings().api.url
    with temporary_settings({PREFECT_API_URL: configured or local_server_url()}):
        try:
            if configured:
                with get_client(sync_client=True) as client:
                    if error := client.api_healthcheck():
                        raise error
            else:
                if not os.environ.get("MLFLOW_TRACKING_URI"):
                    Store()  # the first time, this makes its tables while the server starts on another core
                httpx.get(f"{get_current_settings().api.url}/health", timeout=_START_SECONDS, trust_env=False)
            yield
        except httpx.HTTPError as error:
            if not configured:
                raise PracticumError("The local Prefect server failed. See .practicum/prefect/server.log.") from None
            raise PassingFault(
                f"The Prefect server of PREFECT_API_URL does not answer ({type(error).__name__}). "
                "Start it, or unset PREFECT_API_URL to use a local one."
            ) from None


def _create_run(flow: Flow[..., Any], parameters: dict[str, Any], tag: str) -> Any:
    name = os.environ.get("DVC_STAGE", flow.name)
    with get_client(sync_client=True) as client:
        parent_task = None
        if parent := os.environ.get(PARENT_VARIABLE):  # a subflow hangs from a task run of its parent
            stand_in = Task(flow.fn, name=name)
            parent_task = client.create_task_run(stand_in, UUID(parent), dynamic_key=tag, name=name, state=Pending()).id
        return client.create_flow_run(flow, name, parameters, tags=[tag], parent_task_run_id=parent_task)


@contextmanager
def logging_to_prefect() -> Iterator[None]:
    """What the library says also goes to the current flow run's log."""
    run_logger, context = get_run_logger(), contextvars.copy_context()

    class Forward(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            # Another thread lacks the server's address, and Prefect would start a server of its own for it.
            context.copy().run(run_logger.info, "%s", record.msg)

    log.addHandler(handler := Forward())
    try:
        yield
    finally:
        log.removeHandler(handler)


def publish(markdown: str, description: str) -> None:
    """Adds a page to the current flow run, if the server is there to take it."""
    with suppress(httpx.HTTPError):
        create_markdown_artifact(markdown, description=description)
