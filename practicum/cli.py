"""The `practicum` command."""

import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import typer

from practicum.errors import PracticumError, plain_errors
from practicum.operations.layout import local_tracking_uri
from practicum.operations.prefect_server import server_environment

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


@app.callback()
def main() -> None:
    """Turn a base language model into a tool-using agent. Train with `dvc repro`."""


@app.command()
def ui(mlflow_port: int = 5000, prefect_port: int = 4200) -> None:
    """Show this project's local MLflow and Prefect runs, on loopback, until Ctrl-C."""
    with plain_errors():
        if not Path("dvc.yaml").exists():
            raise PracticumError("There is no dvc.yaml here. Run this in the project's root folder.")
        commands = [
            [
                "mlflow",
                "server",
                "--backend-store-uri",
                local_tracking_uri(),
                "--workers",
                "1",
                "--port",
                str(mlflow_port),
            ],
            ["prefect", "server", "start", "--port", str(prefect_port)],
        ]
        environment = server_environment() | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        servers = [
            psutil.Popen(
                [sys.executable, "-m", *command, "--host", "127.0.0.1"], env=environment, stdout=subprocess.DEVNULL
            )
            for command in commands
        ]
        typer.echo(f"MLflow:  http://127.0.0.1:{mlflow_port}\nPrefect: http://127.0.0.1:{prefect_port}")
        try:
            with suppress(KeyboardInterrupt):
                while not psutil.wait_procs(servers, timeout=1)[0]:
                    pass
                raise PracticumError("A server stopped. If its port is taken, set --mlflow-port or --prefect-port.")
        finally:
            children = psutil.Process().children(recursive=True)
            for child in children:
                with suppress(psutil.NoSuchProcess):
                    child.terminate()
            psutil.wait_procs(children, timeout=15)
