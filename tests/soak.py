"""Kills a tiny pipeline at random moments, and compares its weights with those of unbroken runs: `make soak`."""

import argparse
import queue
import random
import re
import tempfile
import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

from tests.project import Project, kill_all, wait_until
from tests.support import write_model

MODELS = ("sft", "broad", "hard", "final")
VICTIMS = ("everything", "dvc", "stage")


def follow(dvc):
    """A queue of the stages as they start, then None."""
    stages = queue.Queue()

    def read():
        for line in dvc.stdout:
            dvc.lines.append(line)
            if started := re.match(r"Running stage '(.+)'", line):
                stages.put(started[1])
        stages.put(None)

    dvc.lines = []
    threading.Thread(target=read, daemon=True).start()
    return stages


def timed_run(project):
    """Each stage's seconds."""
    starts, stages = {}, follow(dvc := project.start("dvc", "repro"))
    while stage := stages.get():
        starts[stage] = time.monotonic()
    assert dvc.wait() == 0, "".join(dvc.lines)
    ends = [*list(starts.values())[1:], time.monotonic()]
    return {stage: end - start for (stage, start), end in zip(starts.items(), ends, strict=True)}


def kill_once(project, order, target, wait, victim):
    """Kills a run once `wait` returns, after it reaches that stage or a later one. Returns the stage that it hit."""
    stages = follow(dvc := project.start("dvc", "repro"))
    while (stage := stages.get()) and order.index(stage) < order.index(target):
        pass
    if stage:
        wait()
    while not stages.empty():
        stage = stages.get()
    if not stage or dvc.poll() is not None:
        assert dvc.wait() == 0, "".join(dvc.lines)
        return None
    with suppress(psutil.NoSuchProcess):
        running = [child for child in dvc.children(recursive=True) if child.cmdline()[1:2] == ["-m"]]
        if victim == "everything":
            kill_all(dvc)
        else:
            (running[0] if victim == "stage" and running else dvc).kill()
    dvc.wait()
    wait_until(lambda: not project.processes(), seconds=30)
    assert "Traceback" not in "".join(dvc.lines), "".join(dvc.lines)
    return stage


def check_recovery(killed, unbroken):
    """Returns what the last run printed."""
    output = killed.run("dvc", "repro")
    assert all(killed.weights(model) == unbroken.weights(model) for model in MODELS)
    assert killed.json("reports/metrics.json") == unbroken.json("reports/metrics.json")
    wait_until(lambda: not killed.processes(), seconds=30)
    assert killed.left_running() == [] and len(killed.versions()) == killed.champion() == 1
    assert " 0 not checked, 0 wrong" in killed.run("practicum", "lineage")
    return output


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    options, folder = parser.parse_args(), Path(tempfile.mkdtemp(prefix="soak-"))
    print(f"Working in {folder}", flush=True)
    origin = Project(folder / "origin", write_model(folder / "model"))
    first, second, killed = (origin.clone(folder / name) for name in ("first", "second", "killed"))
    seconds = timed_run(first)
    timed_run(second)
    assert all(first.weights(model) == second.weights(model) for model in MODELS)
    print("Two fresh clones gave the same weights.", flush=True)
    killed.set({"checkpoints.every_seconds": 0.2})
    rng, order, hit = random.Random(options.seed), list(seconds), Counter()
    training = [stage for stage in order if stage == "sft" or stage.startswith("rl@")]
    targets = [*order, *training * 2, *order, *rng.choices(order, k=options.kills)][: options.kills]
    # Most of a tiny stage is its imports, so the moments lean towards its end.
    moments = sorted((order.index(target), rng.random() ** 0.5) for target in targets)
    while hit.total() < options.kills:
        index, share = moments.pop(0) if moments else (order.index("promote"), rng.random() / 10)
        target, victim = order[index], rng.choice(VICTIMS)
        delay = share * seconds[target]
        if stage := kill_once(killed, order, target, lambda delay=delay: time.sleep(delay), victim):
            hit[stage] += 1
            print(f"{hit.total()}: killed {victim} in {stage}, {delay:.1f} s after {target} was due", flush=True)
    check_recovery(killed, first)
    print(f"After {hit.total()} kills the weights are the same. Kills by stage: {dict(hit)}")


if __name__ == "__main__":
    main()
