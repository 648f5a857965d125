"""The project's own MLflow and Prefect servers, with their UIs, on loopback."""

import signal
import subprocess
import sys
from contextlib import suppress

import psutil

from practicum.errors import PracticumError
from practicum.project.layout import local_tracking_uri, state_folder
from practicum.tracking.prefect_server import create_database, server_environment
from practicum.tracking.store import create_local_store


def serve(mlflow_port: int, prefect_port: int) -> None:
    """Until Ctrl-C or SIGTERM."""
    commands = {
        mlflow_port: ["mlflow", "server", "--backend-store-uri", local_tracking_uri(), "--workers", "1"],
        prefect_port: ["prefect", "server", "start"],
    }
    if len(commands) < 2:
        raise PracticumError("--mlflow-port and --prefect-port must differ.")
    create_local_store()
    create_database()
    environment = server_environment() | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    environment |= {"PREFECT_API_URL": f"http://127.0.0.1:{prefect_port}/api"}  # where its UI and links point
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    servers = [
        psutil.Popen(
            [sys.executable, "-m", *command, "--host", "127.0.0.1", "--port", str(port)],
            cwd=state_folder(),  # MLflow keeps the artifacts that clients upload under it
            env=environment,
            stdout=subprocess.DEVNULL,
        )
        for port, command in commands.items()
    ]
    print(f"MLflow:  http://127.0.0.1:{mlflow_port}\nPrefect: http://127.0.0.1:{prefect_port}", flush=True)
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
        for child in psutil.wait_procs(children, timeout=15)[1]:
            child.kill()
