"""One rank of a learner. Between orders it waits on its line and in no collective, so a rollout can take any time."""

import json
import os
import queue
import socket
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from multiprocessing.connection import Client, Connection
from operator import attrgetter
from typing import Any

import psutil
import torch

from practicum.errors import PracticumError, naming_full_disk
from practicum.learning.engine import backend_for
from practicum.learning.launcher import ADDRESS_VARIABLE, KEY_VARIABLE, keep_alive
from practicum.policy.hardware import best_device


class Rank:
    def start(self, meeting_file: str, seconds: float, make: Callable[[], Any]) -> None:
        if torch.cuda.is_available():
            torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
        if "OMP_NUM_THREADS" not in os.environ:
            torch.set_num_threads(max(1, torch.get_num_threads() // int(os.environ["LOCAL_SIZE"])))
        # They meet through a file, as torch's own server would listen on every address.
        torch.distributed.init_process_group(
            backend_for(best_device()),
            store=torch.distributed.FileStore(meeting_file, size := int(os.environ["WORLD_SIZE"])),
            timeout=timedelta(seconds=seconds),
            rank=int(os.environ["RANK"]),
            world_size=size,
        )
        self.learner = make()


def main() -> None:
    line = keep_alive(
        Client(tuple(json.loads(os.environ[ADDRESS_VARIABLE])), authkey=os.environ.pop(KEY_VARIABLE).encode())
    )
    line.send(int(os.environ["RANK"]))
    _use_the_interface_of(line)
    rank, orders = Rank(), queue.SimpleQueue[tuple[str, tuple]]()

    def listen() -> None:
        try:
            with suppress(EOFError, OSError):
                while True:
                    orders.put(line.recv())
        except Exception:
            traceback.print_exc()
        os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    while True:
        name, arguments = orders.get()
        try:
            with naming_full_disk():
                found = attrgetter(name)(rank)
                line.send((found(*arguments) if callable(found) else found, None))
        except Exception as error:
            line.send((None, str(error) if isinstance(error, PracticumError) else traceback.format_exc()))


def _use_the_interface_of(line: Connection) -> None:
    """The network that reaches the stage reaches the other hosts, where a host's own name may resolve to loopback."""
    with socket.socket(fileno=os.dup(line.fileno())) as end:
        address = end.getsockname()[0]
    for name, entries in psutil.net_if_addrs().items():
        if address in (entry.address for entry in entries):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", name)
            os.environ.setdefault("NCCL_SOCKET_IFNAME", name)


if __name__ == "__main__":
    main()
