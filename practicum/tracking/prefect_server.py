"""One loopback Prefect server for all the stages of a run. It ends when the `dvc` process does."""

import gc
import json
import os
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import anyio
import psutil

from practicum.project.layout import state_folder
from practicum.tracking.first_use import create_whole
from practicum.tracking.owner import alive, run_owner

_SHUTDOWN_SECONDS = 10


def server_environment() -> dict[str, str]:
    return os.environ | {"PREFECT_HOME": str(state_folder() / "prefect")}


def local_server_url() -> str:
    """Starts the server if this run has none. The socket listens at once, so requests wait until it is up."""
    owner = run_owner()
    home = Path(server_environment()["PREFECT_HOME"])
    home.mkdir(exist_ok=True)
    note = home / f"server-{owner.pid}.json"
    if note.exists():
        running = json.loads(note.read_bytes())
        if alive(running["pid"]) and psutil.Process(running["pid"]).cmdline()[1:] == running["arguments"]:
            return str(running["url"])
    with socket.create_server(("127.0.0.1", 0)) as listener, (home / "server.log").open("wb") as log:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/api"
        arguments = ["-m", __name__, str(listener.fileno()), str(owner.pid), str(note)]
        server = subprocess.Popen(
            [sys.executable, *arguments],
            env=server_environment(),
            pass_fds=[listener.fileno()],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,  # after Ctrl-C it must still record the flow's end
        )
    note.write_text(json.dumps({"pid": server.pid, "arguments": arguments, "url": url}))
    return url


def create_database() -> None:
    def migrate(draft: Path) -> None:
        from prefect.server.database.alembic_commands import alembic_upgrade
        from prefect.server.database.configurations import AioSqliteConfiguration
        from prefect.server.database.dependencies import temporary_database_config

        with temporary_database_config(AioSqliteConfiguration(f"sqlite+aiosqlite:///{draft}")):
            anyio.run(lambda: anyio.to_thread.run_sync(alembic_upgrade))  # it expects to be in a worker thread

    create_whole(Path(server_environment()["PREFECT_HOME"], "prefect.db"), migrate)


def _serve(descriptor: int, owner: int, note: Path) -> None:
    import uvicorn

    gc.set_threshold(1_000_000)

    def create_app() -> object:
        from prefect.server.api.server import create_app

        # `ephemeral` leaves out the UI and the scheduler, whose polling would take time from training.
        return create_app(ephemeral=True, final=True)

    server = uvicorn.Server(uvicorn.Config(create_app, factory=True, log_level="warning"))

    def stop_with_owner() -> None:
        while alive(owner):
            time.sleep(0.2)
        note.unlink(missing_ok=True)
        server.should_exit = True
        time.sleep(_SHUTDOWN_SECONDS)
        os._exit(1)

    threading.Thread(target=stop_with_owner, daemon=True).start()
    create_database()
    server.run([socket.socket(fileno=descriptor)])
    os._exit(0)  # its database threads would keep the interpreter alive


if __name__ == "__main__":
    _serve(int(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3]))
