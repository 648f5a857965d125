"""Runs inside the sandbox as its first process, with the standard library alone. It reads one JSON request a line.

Each episode gets a fork of it, so what is imported and loaded here is paid for once. Only one fork exists at a time.
"""

import ast
import ctypes
import io
import json
import os
import random
import resource
import select
import shutil
import signal
import socket
import sys
import time
from contextlib import suppress
from typing import Any

_NOBODY, _PR_SET_DUMPABLE, _OPEN_FILES = 65534, 4, 32
WORK, INPUTS = "/episode", "/inputs"


class Capped(io.StringIO):
    def __init__(self, characters: int) -> None:
        super().__init__()
        self._characters = characters

    def write(self, text: str) -> int:
        super().write(text[: max(0, self._characters + 1 - self.tell())])
        return len(text)


def run_cell(code: str, names: dict[str, Any], characters: int) -> dict[str, Any]:
    """As at a prompt, the value of a last expression is shown."""
    sys.stdout = sys.stderr = output = Capped(characters)
    try:
        tree = ast.parse(code, "<cell>")
        last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
        exec(compile(tree, "<cell>", "exec"), names)
        if isinstance(last, ast.Expr):
            value = eval(compile(ast.Expression(last.value), "<cell>", "eval"), names)
            if value is not None:
                print(round(value, 4) if isinstance(value, float) and abs(value) >= 0.01 else value, file=output)
    except BaseException as error:
        return {"output": output.getvalue(), "error": f"{type(error).__name__}: {error}"[:characters]}
    return {"output": output.getvalue()}


def serve_episode(channel: socket.socket, names: dict[str, Any], config: dict[str, Any]) -> None:
    for descriptor in range(3):
        os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
    sys.stdin = io.StringIO()
    for limit, value in {
        resource.RLIMIT_AS: config["address_space"],
        resource.RLIMIT_FSIZE: config["files_mb"] * 2**20,
        resource.RLIMIT_NOFILE: _OPEN_FILES,
        resource.RLIMIT_NPROC: 0,
        resource.RLIMIT_CORE: 0,
    }.items():
        resource.setrlimit(limit, (value, value))
    for name in os.listdir(INPUTS):
        os.symlink(f"{INPUTS}/{name}", name)
    random.seed(0)
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed(0)
    for line in channel.makefile("rb"):
        channel.sendall(json.dumps(run_cell(json.loads(line), names, config["characters"])).encode() + b"\n")


class Episode:
    def __init__(self, names: dict[str, Any], config: dict[str, Any]) -> None:
        self._config, (self._channel, theirs) = config, socket.socketpair()
        if not (pid := os.fork()):
            try:
                self._channel.close()
                serve_episode(theirs, names, config)
            finally:
                os._exit(0)
        self._pid = pid
        theirs.close()

    def run(self, code: str) -> dict[str, Any]:
        """The fork's reply is not trusted to be short, timely or well formed."""
        deadline, reply = time.monotonic() + self._config["seconds"], b""
        with suppress(OSError, ValueError, KeyError, TypeError, RecursionError):
            os.kill(self._pid, signal.SIGCONT)
            self._channel.settimeout(self._config["seconds"])
            self._channel.sendall(json.dumps(code).encode() + b"\n")
            while not reply.endswith(b"\n") and len(reply) < 30 * self._config["characters"] + 1000:
                if not select.select([self._channel], [], [], max(0, deadline - time.monotonic()))[0]:
                    self.end()
                    return {"output": "", "error": "the code takes too long", "lost": True}
                if not (part := self._channel.recv(2**16)):
                    break
                reply += part
            os.kill(self._pid, signal.SIGSTOP)  # it gets no time between calls
            result = json.loads(reply)
            return {"output": str(result["output"]), "error": str(result.get("error", ""))}
        self.end()
        return {"output": "", "error": "the interpreter crashed", "lost": True}

    def end(self) -> None:
        self._channel.close()
        with suppress(ProcessLookupError):
            os.kill(-1, signal.SIGKILL)  # all but this process, in the sandbox's own namespace
        with suppress(ChildProcessError):
            while True:
                os.wait()


def limit_on_processes_binds() -> bool:
    """It does not where the user is root under another number."""
    if not os.fork():
        resource.setrlimit(resource.RLIMIT_NPROC, (0, 0))
        with suppress(BlockingIOError):
            os.fork()
            os._exit(1)
        os._exit(0)
    return not os.wait()[1]


def main() -> None:
    if os.getpid() != 1:
        sys.exit("This runs only as a sandbox's first process.")
    config, names = json.loads(sys.stdin.readline()), {"__name__": "__main__"}
    if os.getuid() == 0:  # the limit on processes does not bind root
        os.setgroups([])
        os.setgid(_NOBODY)
        os.setuid(_NOBODY)
    if not limit_on_processes_binds():
        sys.exit("the number of processes cannot be limited for this user")
    ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)  # a fork cannot then trace this process
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # nor signal it, as the first process has no other handler
    sys.path += config["packages"]
    exec(config["preamble"], names)
    print("ready", flush=True)
    config["address_space"] = int(sys.stdin.readline()) + config["memory_mb"] * 2**20
    episode = None
    for line in sys.stdin:
        if (code := json.loads(line)) is None or episode is None:
            if episode:
                episode.end()
            # If anything cannot be cleared away, this process fails, and a new sandbox takes its place.
            for entry in os.scandir(WORK):
                shutil.rmtree(entry) if entry.is_dir(follow_symlinks=False) else os.unlink(entry)
            episode = Episode(names, config)
        print(json.dumps({"output": ""} if code is None else episode.run(code)), flush=True)


if __name__ == "__main__":
    main()
