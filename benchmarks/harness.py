"""Runs each side of a benchmark in a process of its own, and prints a table, then one line of JSON."""

import json
import multiprocessing
import os
import statistics
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor, wait
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any

import psutil
import typer

from benchmarks.tables import Measurement, print_table
from practicum.errors import PracticumError
from practicum.project import layout
from practicum.storage import read_json, write_json

Side = Callable[[], Measurement]  # it must pickle, and give `seconds`
ReusePeer = Annotated[bool, typer.Option(help="Take the peer's figures from this benchmark's last run here.")]


def compare(
    name: str, ours: Side, peers: dict[str, Side], reuse_peer: bool = False, with_difference: bool = False
) -> None:
    """The ratio is against the fastest peer."""
    stored = _last_result(name)
    if reuse_peer and not stored.exists():
        raise PracticumError(f"{name} has not run here yet. Leave out --reuse-peer.")
    mine = measure(ours)
    theirs = read_json(stored)["peers"] if reuse_peer else {label: measure(side) for label, side in peers.items()}
    report(name, mine, theirs, with_difference)


def report(name: str, mine: Measurement, theirs: dict[str, Measurement], with_difference: bool = False) -> None:
    peer_s = min(side["seconds"] for side in theirs.values())
    result = {"ours_s": mine["seconds"], "peer_s": peer_s, "ratio": peer_s / mine["seconds"]}
    if "floor_seconds" in mine:
        mine["times_the_floor"] = mine["seconds"] / mine["floor_seconds"]
    if with_difference:
        mine["seconds_over"] = mine["seconds"] - peer_s
    write_json(result := result | {"ours": mine, "peers": theirs}, _last_result(name))
    print_table({"Practicum": mine} | theirs)
    print(json.dumps(result))


def _last_result(name: str) -> Path:
    return layout.state_folder() / "benchmarks" / f"{name}.json"


def measure(side: Side) -> Measurement:
    """Adds the peak of the resident memory of its process and of all that it starts."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        process, peak = psutil.Process(pool.submit(os.getpid).result()), 0
        future = pool.submit(side)
        while wait([future], 0.25).not_done:
            with suppress(psutil.Error):
                peak = max(peak, sum(each.memory_info().rss for each in (process, *process.children(recursive=True))))
        return future.result() | {"peak_gb": peak / 1e9}


def medians(runs: Iterable[dict[str, float]]) -> Measurement:
    runs = list(runs)
    return {name: statistics.median(run[name] for run in runs) for name in runs[0]} | {"repeats": len(runs)}


@contextmanager
def timed(into: dict[str, Any], name: str = "seconds") -> Iterator[None]:
    started = time.perf_counter()
    yield
    into[name] = time.perf_counter() - started
