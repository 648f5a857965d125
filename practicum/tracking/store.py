"""The project's MLflow store: the server of MLFLOW_TRACKING_URI, or a file in the state folder."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import mlflow
from mlflow.entities import Run
from mlflow.exceptions import MlflowException
from mlflow.store.entities import PagedList
from sqlalchemy.exc import OperationalError

from practicum.errors import PassingFault, PracticumError, naming_full_disk, without_passwords
from practicum.hashing import digest
from practicum.project import layout
from practicum.tracking.first_use import create_whole

T = TypeVar("T")
_PASSING = ("INTERNAL_ERROR", "TEMPORARILY_UNAVAILABLE", "REQUEST_LIMIT_EXCEEDED")


class Rejected(PracticumError):
    """The store will never take this request."""


@contextmanager
def tracking_errors() -> Iterator[None]:
    try:
        with naming_full_disk():
            yield
    except (MlflowException, OperationalError) as error:
        code = getattr(error, "error_code", _PASSING[0])
        if code in _PASSING:  # MLflow's own message is long, and holds the server's address
            raise PassingFault(
                "The MLflow tracking store does not answer. "
                "Check the server of MLFLOW_TRACKING_URI, or unset it to track locally."
            ) from None
        kind = PracticumError if code in ("UNAUTHENTICATED", "PERMISSION_DENIED") else Rejected
        raise kind(f"MLflow refused a request: {without_passwords(str(error))[:500]}") from None


def every_page(search: Callable[..., PagedList[T]], *arguments: Any, **options: Any) -> Iterator[T]:
    token = None
    while True:
        yield from (page := search(*arguments, **options, page_token=token))
        if not (token := page.token):
            return


def create_local_store() -> None:
    file = Path(layout.local_tracking_uri().removeprefix("sqlite:///"))
    create_whole(file, lambda draft: mlflow.MlflowClient(f"sqlite:///{draft}"))


class Store:
    def __init__(self) -> None:
        logging.getLogger("mlflow").setLevel(logging.CRITICAL)  # its log and its links would show any password
        os.environ["MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT"] = "true"
        os.environ["MLFLOW_ENABLE_ASYNC_TRACE_LOGGING"] = "false"
        os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "3")  # the default takes minutes over a wrong address
        self._remote = os.environ.get("MLFLOW_TRACKING_URI")
        self.uri = self._remote or layout.local_tracking_uri()
        self.identity = digest(without_passwords(self._remote or "local"))
        with tracking_errors():
            if not self._remote:
                create_local_store()
            self.client = mlflow.MlflowClient(self.uri)

    @cached_property
    def experiment(self) -> str:
        name = os.environ.get("MLFLOW_EXPERIMENT_NAME", "practicum")
        if existing := self.client.get_experiment_by_name(name):
            return str(existing.experiment_id)
        artifacts = None if self._remote else (layout.state_folder() / "artifacts").as_uri()
        return self.client.create_experiment(name, artifacts)

    @contextmanager
    def as_default(self) -> Iterator[None]:
        """For MLflow's functions that take no client. Setting its default also sets the variable, which is undone."""
        mlflow.set_tracking_uri(self.uri)
        try:
            yield
        finally:
            mlflow.set_tracking_uri(self._remote)  # type: ignore[arg-type]

    def find_run(self, run_id: str) -> Run | None:
        try:
            with tracking_errors():
                return self.client.get_run(run_id)
        except Rejected:
            return None

    def runs(self, where: str = "") -> Iterator[Run]:
        return every_page(self.client.search_runs, [self.experiment], where)
