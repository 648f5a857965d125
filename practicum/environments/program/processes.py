"""Starts one run of the user's program, and reads what it prints."""

import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from practicum.errors import PracticumError

_FORKER, _LONGEST_LINE = f"{__package__}.forker", 2**16


class Launcher:
    def __init__(self, command: list[str], preload: list[str], rehearsal: str) -> None:
        self._command, self._preload, self._lock = command, preload, threading.Lock()
        self._rehearsal, self._variables = rehearsal, dict(os.environ)
        for name in ("no_proxy", "NO_PROXY"):
            others = os.environ.get(name) or os.environ.get(name.swapcase())
            self._variables[name] = ",".join(filter(None, [others, "127.0.0.1"]))
        self._forker: subprocess.Popen | None = None
        self.success = secrets.token_hex(8)  # the line with which a fork says that the script ended well

    def launch(self, variables: dict[str, str], seed: int, streams: list[int]) -> tuple[int, subprocess.Popen | None]:
        """Its process group, and the process unless it is a fork."""
        if not self._command[0].endswith(".py"):
            pipes = dict(zip(("stdin", "stdout", "stderr"), streams, strict=True))
            process = subprocess.Popen(self._command, **pipes, env=self._variables | variables, start_new_session=True)  # type: ignore[call-overload]
            return process.pid, process
        with self._lock, suppress(OSError, ValueError):
            if not self._forker:
                self._channel, theirs = socket.socketpair()
                with theirs:
                    self._forker = subprocess.Popen(
                        [sys.executable, "-m", _FORKER, str(theirs.fileno()), self._rehearsal, *self._preload],
                        pass_fds=[theirs.fileno()],
                        stdin=subprocess.DEVNULL,
                        env=self._variables,
                    )
            job = {"command": self._command, "variables": variables, "seed": seed, "success": self.success}
            socket.send_fds(self._channel, [json.dumps(job).encode()], streams)
            return int(self._channel.recv(32)), None
        raise PracticumError(f"The process that starts {self._command[0]} has died. Check the modules under `preload`.")

    def close(self) -> None:
        if self._forker:
            self._channel.close()
            self._forker.kill()
            self._forker.wait()


class Process:
    def __init__(
        self, launcher: Launcher, given: str, variables: dict[str, str], seed: int, ended: Callable[[], None]
    ) -> None:
        """`given` is its standard input. `ended` is called from another thread."""
        self._last, self._success = deque[bytes](maxlen=2), launcher.success
        self._errors, (reading, writing) = tempfile.TemporaryFile(), os.pipe()  # noqa: SIM115
        output = os.fdopen(reading, "rb")
        with tempfile.TemporaryFile() as stdin, os.fdopen(writing, "wb"):
            stdin.write(given.encode())
            stdin.seek(0)
            self._group, self._child = launcher.launch(
                variables, seed, [stdin.fileno(), writing, self._errors.fileno()]
            )

        def read() -> None:
            with output:
                self._last.extend(line for line in iter(lambda: output.readline(_LONGEST_LINE), b"") if line.strip())
            ended()

        threading.Thread(target=read, daemon=True).start()

    @property
    def last_line(self) -> str:
        """Once it has ended. Empty if it failed, as it may then have printed anything, such as the model's reply."""
        *_, before, last = ["", "", *(line.decode(errors="replace").strip() for line in self._last)]
        if self._child:
            return "" if self._child.wait() else last
        return before if last == self._success else ""

    @property
    def last_error(self) -> str:
        self._errors.seek(max(0, os.fstat(self._errors.fileno()).st_size - 2000))
        return self._errors.read().decode(errors="replace").strip().rpartition("\n")[2][:200]

    def close(self) -> None:
        for kill in (os.kill, os.killpg):  # it may not have made its group yet
            with suppress(ProcessLookupError, PermissionError):
                kill(self._group, signal.SIGKILL)
        if self._child:
            self._child.wait()
        self._errors.close()
