"""Imports what a Python script needs once, and then runs the script in a fork for each episode."""

import gc
import importlib
import json
import os
import random
import runpy
import signal
import socket
import sys
import traceback
from functools import cache
from typing import Any


def warm_up(rehearsal: str, modules: list[str]) -> None:
    import openai

    for name in modules:
        importlib.import_module(name)
    # Each new client would read all the certificate authorities again, which takes most of an episode's time.
    for name, module in list(sys.modules.items()):
        if name.endswith("._transports.default") and hasattr(module, "create_ssl_context"):
            module.create_ssl_context = cache(module.create_ssl_context)  # type: ignore[attr-defined]
    # The client imports its parts and reads its types on first use.
    with openai.OpenAI(base_url=rehearsal, api_key="none") as client:
        client.chat.completions.create(model="", messages=[{"role": "user", "content": ""}])
    gc.freeze()


def run_script(job: dict[str, Any], streams: list[int]) -> None:
    os.setsid()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for number, descriptor in enumerate(streams):
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.environ.update(job["variables"])
    random.seed(job["seed"])
    sys.argv, sys.path[0] = job["command"], os.path.dirname(os.path.abspath(job["command"][0]))
    failure: object = None
    try:
        runpy.run_path(sys.argv[0], run_name="__main__")
    except SystemExit as end:
        failure = end.code
    except BaseException:
        failure = traceback.format_exc()
    sys.stdout.flush()
    print(failure or "", file=sys.stderr, flush=True)
    if not failure:  # in place of an exit status, which only this fork's parent could read
        os.write(1, f"\n{job['success']}\n".encode())


def main() -> None:
    channel = socket.socket(fileno=int(sys.argv[1]))
    warm_up(sys.argv[2], sys.argv[3:])
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while (received := socket.recv_fds(channel, 2**16, 3))[0]:
        if not (pid := os.fork()):
            try:
                channel.close()
                run_script(json.loads(received[0]), received[1])
            finally:
                os._exit(0)
        for descriptor in received[1]:
            os.close(descriptor)
        channel.sendall(str(pid).encode())


if __name__ == "__main__":
    main()
