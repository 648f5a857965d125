"""The real graph on two hosts, which are network namespaces of the test's own."""

import os
import shutil
import subprocess
import time

import psutil
import pytest

from tests.project import Project, wait_until

pytestmark = pytest.mark.slow
SUBNET = "10.213.77"


@pytest.fixture
def hosts():
    """The stage runs in a third namespace, with a bridge, so this machine's own network is left alone."""
    if os.geteuid() or not shutil.which("ip"):
        pytest.skip("making network namespaces needs root and iproute2")
    stage, *others = names = [f"practicum-{os.getpid()}-{number}" for number in range(3)]
    commands = [f"netns add {name}" for name in names] + [f"-n {name} link set lo up" for name in names]
    commands += [f"-n {stage} {order}" for order in ("link add hub type bridge", f"addr add {SUBNET}.1/24 dev hub")]
    commands += [f"-n {stage} link set hub up"]
    for number, name in enumerate(others, 2):
        commands += [f"-n {stage} link add port{number} type veth peer name eth0 netns {name}"]
        commands += [f"-n {stage} link set port{number} master hub up", f"-n {name} link set eth0 up"]
        commands += [f"-n {name} addr add {SUBNET}.{number}/24 dev eth0"]
    try:
        for command in commands:
            subprocess.run(["ip", *command.split()], check=True)
        yield names
    finally:
        for name in names:
            subprocess.run(["ip", "netns", "delete", name])


def ranks_on(host):
    pids = subprocess.check_output(["ip", "netns", "pids", host], text=True).split()
    return [process for process in map(psutil.Process, map(int, pids)) if "RANK" in process.environ()]


def test_a_run_on_two_hosts_ends_soon_after_a_rank_is_killed_and_resumes_to_the_same_weights(
    hosts, model_folder, tmp_path
):
    (stage, *others), project = hosts, Project(tmp_path / "project", model_folder)
    cluster = {"hosts": others, "shell": "ip netns exec", "address": f"{SUBNET}.1"}
    project.set({"cluster": cluster, "learner.zero": 3, "checkpoints.every_seconds": 0, "sft.epochs": 30})
    repro = ["ip", "netns", "exec", stage, "dvc", "repro"]
    run = project.start(*repro, "rl@broad")
    wait_until(
        lambda: (
            run.poll() is not None or list(project.folder.glob(".practicum/checkpoints/sft/*/step-*1?/manifest.json"))
        )
    )
    assert run.poll() is None, run.stdout.read()
    (victim,), killed = ranks_on(others[1]), time.monotonic()
    victim.kill()
    output = run.communicate()[0]
    assert run.returncode and f"Rank 1 on {others[1]} has died" in output and time.monotonic() - killed < 20
    assert not ranks_on(others[0]) and "Traceback" not in output

    assert "Resuming from step" in project.run(*repro, "rl@broad")
    resumed = project.weights("sft")
    assert len(project.json("reports/training/broad.json")) == 3
    shutil.rmtree(project.folder / ".practicum/checkpoints")
    assert "Resuming" not in project.run(*repro, "--force", "--single-item", "sft")
    assert project.weights("sft") == resumed
