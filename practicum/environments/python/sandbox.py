"""Runs untrusted Python under bubblewrap: no network, no variables, and no files but its inputs and its own folder."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
from pydantic import Field

from practicum.environments.python import worker
from practicum.errors import EnvironmentFault, PracticumError
from practicum.sections import Section

_LIBRARIES = ("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/etc/ld.so.cache", "/usr/share/zoneinfo")
_VARIABLES = {"HOME": worker.WORK, "TMPDIR": worker.WORK, "PYTHONHASHSEED": "0", "PYTHONUTF8": "1", "TZ": "UTC"}
_VARIABLES |= {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "ARROW_DEFAULT_MEMORY_POOL": "system"}
_NEEDED = "Model-written code runs only in a sandbox, which needs Linux and bubblewrap 0.8 or later"
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")


class SandboxLimits(Section):
    seconds: float = Field(default=5, gt=0, le=3600, description="A call is killed after this long.")
    memory_mb: int = Field(default=512, ge=32, description="Memory that an episode may take, beyond the loaded tables.")
    files_mb: int = Field(default=64, ge=1, description="Size of its folder.")
    characters: int = Field(default=300, ge=20, le=100_000, description="Output of a call that the agent is shown.")


@dataclass(frozen=True)
class Ran:
    output: str
    error: str = ""
    lost: bool = False  # the interpreter is gone, and its variables with it


def require_sandbox() -> str:
    if not (program := shutil.which("bwrap")):
        raise PracticumError(f"{_NEEDED}. Install it, as with `apt install bubblewrap`.")
    return program


class Interpreter:
    """One sandbox, which holds one episode at a time. `preamble` is trusted, and runs once."""

    def __init__(self, limits: SandboxLimits, preamble: str = "", inputs: Path | None = None) -> None:
        self._limits, self._preamble, self._inputs = limits, preamble, inputs
        self._process: psutil.Popen | None = None

    def reset(self, start: object = None) -> Ran:
        try:
            return self._send(None)
        except EnvironmentFault:  # the last episode spoilt the sandbox
            return self._send(None)

    def step(self, code: str) -> Ran:
        return self._send(code)

    def close(self) -> None:
        if process := self._process:
            self._process = None
            with suppress(psutil.NoSuchProcess, BrokenPipeError), process:
                for member in process.children():  # the sandbox ends with its first process
                    member.kill()

    def _send(self, code: str | None) -> Ran:
        try:
            process = self._process or self._start()
            print(json.dumps(code), file=process.stdin, flush=True)
            reply = json.loads(process.stdout.readline())
        except (OSError, ValueError) as error:
            self.close()
            raise EnvironmentFault("the sandbox died") from error
        texts = (reply.get(key, "").encode(errors="replace").decode() for key in ("output", "error"))
        output, fault = (_ADDRESS.sub("", text) for text in texts)  # addresses differ from run to run
        return Ran(output, fault, reply.get("lost", False))

    def _start(self) -> psutil.Popen:
        packages = [path for path in sys.path if path.endswith(("site-packages", "dist-packages"))]
        config = self._limits.model_dump() | {"preamble": self._preamble, "packages": packages}
        with tempfile.TemporaryFile("w+", errors="replace") as errors:
            pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": errors}
            self._process = process = psutil.Popen(self._command(packages), **pipes, env=_VARIABLES, cwd="/", text=True)
            with suppress(BrokenPipeError):
                print(json.dumps(config), file=process.stdin, flush=True)
            if not process.stdout.readline():
                self.close()
                errors.seek(0)
                cause = errors.read().strip().rpartition("\n")[2]
                raise PracticumError(f"{_NEEDED}, with the right to make namespaces. It did not start: {cause}")
        print(process.children()[0].memory_info().vms, file=process.stdin, flush=True)
        return process

    def _command(self, packages: list[str]) -> list[str]:
        python, lone_libraries = Path(sys.executable).resolve(), Path(sys.base_prefix, "lib").glob("*.so*")
        standard = [sysconfig.get_path("stdlib"), *([] if sys.base_prefix == "/usr" else lone_libraries)]
        shown = map(str, [*_LIBRARIES, python, *standard, *packages])
        command = [require_sandbox(), "--new-session", "--as-pid-1", "--hostname", "sandbox", "--cap-drop", "ALL"]
        command += [f"--unshare-{name}" for name in ("ipc", "pid", "net", "uts", "cgroup-try")]
        if os.getuid():
            command += ["--unshare-user", "--disable-userns"]
        else:  # the worker gives root up at once
            command += ["--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"]
        for path in shown:
            command += ["--dir", str(Path(path).parent), "--ro-bind-try", path, path]
        for device in ("/dev/null", "/dev/urandom"):
            command += ["--dir", "/dev", "--dev-bind", device, device]
        command += ["--ro-bind", str(self._inputs.resolve())] if self._inputs else ["--dir"]
        command += [worker.INPUTS, "--ro-bind", worker.__file__, "/worker.py"]
        command += ["--perms", "0777", "--size", str(self._limits.files_mb * 2**20), "--tmpfs", worker.WORK]
        return [*command, "--chdir", worker.WORK, "--remount-ro", "/", str(python), "-sSBP", "/worker.py"]
