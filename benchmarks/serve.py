"""Questions a second through `practicum serve`, for several clients at once and for one. Run it in a project."""

import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import httpx

from benchmarks import run
from benchmarks.flagship import held_out_problems
from benchmarks.harness import compare
from benchmarks.tables import Measurement
from practicum.errors import PracticumError
from practicum.records import Problem

_WARMING_QUESTIONS = 2


def side(clients: int, count: int) -> Measurement:
    """On a fresh server, with questions that all differ. `seconds` is for each question."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    command = [str(Path(sys.executable).with_name("practicum")), "serve", "--port", str(port)]
    with (
        subprocess.Popen(command) as server,
        httpx.Client(base_url=f"http://127.0.0.1:{port}/v1", timeout=600) as client,
    ):

        def ask(problem: Problem) -> tuple[float, int]:
            body = {"model": problem.database, "messages": [{"role": "user", "content": problem.question}]}
            reply = client.post("chat/completions", json=body).raise_for_status()
            return reply.elapsed.total_seconds(), reply.json()["usage"]["completion_tokens"]

        try:
            _wait_for(server, port)
            problems = held_out_problems(count + _WARMING_QUESTIONS)
            for _ in range(_WARMING_QUESTIONS):
                ask(problems.pop())
            started = time.perf_counter()
            with ThreadPoolExecutor(clients) as pool:
                waits, tokens = zip(*pool.map(ask, problems), strict=True)
            seconds = (time.perf_counter() - started) / len(problems)
        finally:
            server.terminate()
    return {"seconds": seconds, "wait_seconds": sum(waits) / len(waits), "sampled_tokens": sum(tokens)}


def _wait_for(server: subprocess.Popen, port: int) -> None:
    while server.poll() is None:
        with socket.socket() as probe:
            if not probe.connect_ex(("127.0.0.1", port)):
                return
        time.sleep(0.2)
    raise PracticumError("The server did not start. This benchmark needs a champion: run `dvc repro`.")


def main(clients: int = 16, questions: int = 96) -> None:
    compare("serve", partial(side, clients, questions), {"one client": partial(side, 1, questions)})


if __name__ == "__main__":
    run(main)
