"""Runs a stage's flow from the command line."""

import logging
import sys
from collections.abc import Callable
from typing import Any

import httpx
from prefect import get_client
from prefect.settings import PREFECT_API_URL, get_current_settings, temporary_settings

import practicum
from practicum.errors import PracticumError, plain_errors
from practicum.operations.code_hash import code_hash
from practicum.operations.prefect_server import local_server_url

_START_SECONDS = 300


def flow_version(name: str) -> str:
    return f"{practicum.__version__}+{code_hash(f'flows.{name}')}"


def launch(flow: Callable[..., Any]) -> None:
    # Prefect's log still goes to its server. Here it would repeat each error with a traceback.
    for handler in logging.getLogger().handlers:
        handler.addFilter(lambda record: not record.name.startswith("prefect"))
    configured = get_current_settings().api.url
    with plain_errors(), temporary_settings({PREFECT_API_URL: configured or local_server_url()}):
        if configured:
            _check_configured_server()
        else:
            _wait_for_local_server()
        flow(*sys.argv[1:])


def _check_configured_server() -> None:
    with get_client(sync_client=True) as client:
        if error := client.api_healthcheck():
            raise PracticumError(
                f"The Prefect server of PREFECT_API_URL does not answer ({type(error).__name__}). "
                "Start it, or unset PREFECT_API_URL to use a local one."
            )


def _wait_for_local_server() -> None:
    try:
        httpx.get(f"{get_current_settings().api.url}/health", timeout=_START_SECONDS, trust_env=False)
    except httpx.HTTPError:
        raise PracticumError("The local Prefect server did not start. See .practicum/prefect/server.log.") from None
