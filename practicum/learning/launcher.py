"""Starts the ranks with DeepSpeed's launcher, one on each host, and gets a line to each rank."""

import base64
import json
import os
import queue
import secrets
import shlex
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from multiprocessing import AuthenticationError
from multiprocessing.connection import Connection, Listener

import torch

from practicum.errors import PassingFault, PracticumError
from practicum.policy.hardware import visible_gpus
from practicum.settings import Cluster

ADDRESS_VARIABLE, KEY_VARIABLE = "PRACTICUM_DRIVER", "PRACTICUM_DRIVER_KEY"
_FORWARDED = ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH", "OMP_", "HF_", "NCCL_", "GLOO_", "TORCH", "PYTORCH_")
_START_SECONDS, _END_SECONDS = 900, 10
_KEEP_ALIVE = {"TCP_KEEPIDLE": 10, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 4}  # a silent host counts as dead after 30 s


class Launch:
    def __init__(self, config: Cluster) -> None:
        self._config, key = config, secrets.token_hex(32)
        self.lines: list[Connection] = []  # by rank
        self._launchers: list[subprocess.Popen] = []
        address = config.address if config.hosts else "127.0.0.1"
        try:
            self._listener = Listener((address, 0), backlog=config.size, authkey=key.encode())
        except OSError as error:
            raise PracticumError(f"Cannot listen on cluster.address, {address}: {error.strerror}.") from None
        try:
            for place, host in enumerate(config.hosts or [None]):
                self._start(place, host, {ADDRESS_VARIABLE: json.dumps(self._listener.address), KEY_VARIABLE: key})
            self._meet()
        except BaseException:
            self.close()
            raise
        finally:
            self._listener.close()

    def close(self) -> None:
        """A rank ends as soon as its line does, whatever it is doing."""
        for line in self.lines:
            line.close()
        for launcher in self._launchers:
            with suppress(subprocess.TimeoutExpired):
                launcher.wait(_END_SECONDS if self.lines else 0)
            launcher.terminate()

    def _start(self, place: int, host: str | None, variables: dict[str, str]) -> None:
        config, devices = self._config, list(range(self._config.ranks))
        if not host and torch.cuda.is_available() and len(devices := visible_gpus()[: config.ranks]) < config.ranks:
            raise PracticumError(f"cluster.ranks is {config.ranks}, and this machine has {len(devices)} GPUs.")
        world = json.dumps(dict.fromkeys(map(str, range(len(config.hosts) or 1)), devices))
        command = [sys.executable, "-m", "deepspeed.launcher.launch", "--log_level=error", "--no_local_rank"]
        command += [f"--world_info={base64.urlsafe_b64encode(world.encode()).decode()}", f"--node_rank={place}"]
        variables |= {name: value for name, value in os.environ.items() if name.startswith(_FORWARDED)}
        # The script goes by the standard input, so that no list of processes shows the key or a token.
        script = [f"export {name}={shlex.quote(value)}" for name, value in variables.items() if name.isidentifier()]
        script += [f"cd {shlex.quote(os.getcwd())} && exec {shlex.join(command)} --module practicum.learning.rank"]
        shell = [*shlex.split(config.shell), host, "sh"] if host else ["sh"]
        try:
            self._launchers.append(
                launcher := subprocess.Popen(shell, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
            )
        except OSError as error:
            raise PracticumError(f"Cannot run cluster.shell, {shell[0]}: {error.strerror}.") from None
        assert launcher.stdin
        with suppress(BrokenPipeError), launcher.stdin:
            launcher.stdin.write("\n".join([*script, ""]).encode())

    def _meet(self) -> None:
        arrivals, lines = queue.SimpleQueue[tuple[int, Connection]](), dict[int, Connection]()

        def accept() -> None:
            for _ in range(100 * self._config.size):
                with suppress(AuthenticationError, EOFError, OSError):
                    line = self._listener.accept()
                    arrivals.put((line.recv(), keep_alive(line)))

        threading.Thread(target=accept, daemon=True).start()
        deadline = time.monotonic() + _START_SECONDS
        while len(lines) < self._config.size:
            for host, launcher in zip(self._config.hosts or ["this machine"], self._launchers, strict=True):
                if launcher.poll() is not None or time.monotonic() > deadline:
                    raise PassingFault(
                        f"The ranks on {host} did not start. Each host needs this project and this Python at the same "
                        "paths, and must reach cluster.address."
                    )
            with suppress(queue.Empty):
                lines.update([arrivals.get(timeout=0.1)])
        self.lines = [lines[rank] for rank in sorted(lines)]


def keep_alive(line: Connection) -> Connection:
    with socket.socket(fileno=os.dup(line.fileno())) as end:
        end.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for name in _KEEP_ALIVE.keys() & vars(socket).keys():
            end.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), _KEEP_ALIVE[name])
    return line
