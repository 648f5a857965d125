"""A stage lives no longer than the `dvc` process, or the flow, that started it."""

import os
import sys
import threading
import time
from functools import cache

import psutil

SUPERVISOR_VARIABLE = "PRACTICUM_SUPERVISOR_PID"


@cache
def run_owner() -> psutil.Process:
    """DVC runs a stage's command in a shell, which may or may not have replaced itself with the command."""
    process = psutil.Process()
    if "DVC_STAGE" not in os.environ:
        return process
    parent = process.parent() or process
    is_shell = parent.name() in ("sh", "dash", "bash", "zsh", "fish", "ksh", "tcsh")
    return (parent.parent() or parent) if is_shell else parent


def alive(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def end_with_owner() -> None:
    """An orphan would go on writing outputs that nobody stores, under the next run's feet."""
    owners = {run_owner().pid, int(os.environ.get(SUPERVISOR_VARIABLE, os.getpid()))} - {os.getpid()}

    def watch() -> None:
        while all(map(alive, owners)):
            time.sleep(0.2)
        try:
            print("Error: the run that started this stage has gone.", file=sys.stderr, flush=True)
        finally:
            os._exit(1)

    if owners:
        threading.Thread(target=watch, daemon=True).start()
