"""Schedules, on a real Prefect server with a real worker."""

import http.server
import re
import shlex
import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import httpx
import psutil
import pytest

from tests.project import free_port, kill_all, user_interfaces, wait_until

NEVER = "0 0 29 2 *"


class Server:
    def __init__(self, project, address):
        self.project, self.http = project, httpx.Client(base_url=address, timeout=60)

    def post(self, path, **body):
        return self.http.post(path, json=body).raise_for_status().json()

    @property
    def deployment(self):
        (deployment,) = self.post("/deployments/filter")
        return deployment

    def runs(self, *states):
        ours = {"deployment_id": {"any_": [self.deployment["id"]]}, "state": {"type": {"any_": states}}}
        return self.post("/flow_runs/filter", flow_runs=ours, sort="START_TIME_ASC")

    def subflows(self, run):
        children = {"parent_flow_run_id": {"any_": [run["id"]]}}
        return self.post("/flow_runs/filter", flow_runs=children, sort="START_TIME_ASC")

    def log(self, run):
        lines = self.post("/logs/filter", logs={"flow_run_id": {"any_": [run["id"]]}})
        return "\n".join(line["message"] for line in lines)

    def summary(self, run):
        return self.post("/artifacts/filter", artifacts={"flow_run_id": {"any_": [run["id"]]}})[0]["data"]

    def submit(self, minutes_ago=0, **job):
        due = {"scheduled_time": (datetime.now(UTC) - timedelta(minutes=minutes_ago)).isoformat()}
        parameters = {"job": self.deployment["parameters"]["job"] | job}
        state = {"type": "SCHEDULED", "state_details": due}
        return self.post(f"/deployments/{self.deployment['id']}/create_flow_run", state=state, parameters=parameters)

    def state(self, run):
        return self.http.get(f"/flow_runs/{run['id']}").json()["state"]

    def wait(self, run, seconds=400):
        """For its last state."""
        ends = ("COMPLETED", "FAILED", "CRASHED", "CANCELLED")
        return wait_until(lambda: (state := self.state(run))["type"] in ends and state, seconds, every=1)

    @contextmanager
    def worker(self, **variables):
        environment = self.project.env | {"PREFECT_API_URL": str(self.http.base_url).rstrip("/")} | variables
        environment |= {"PREFECT_WORKER_QUERY_SECONDS": "2"}
        command = ["prefect", "worker", "start", "--pool", "practicum"]
        with psutil.Popen(command, cwd=self.project.folder.parent, env=environment) as worker:
            try:
                yield worker
            finally:
                if worker.poll() is None:
                    kill_all(worker)


def training(project):
    return [process for process in project.processes() if process.cmdline()[-1:] == ["flows.sft"]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--cron nightly", "is not a cron schedule"),
        ("--cron '0 2 * * *' --timezone Mars", "is not a time zone"),
        ("--cron '0 2 * * *' --ref absent", "Git has no absent"),
        ("--cron '0 2 * * *' --push", "no git remote named origin"),
    ],
)
def test_a_schedule_that_could_not_work_is_refused(fresh, options, message):
    output = fresh.run("practicum", "schedule", *shlex.split(options), fails=True)
    assert message in output and "Traceback" not in output


@pytest.mark.slow
def test_a_cron_run_trains_pushes_and_promotes_and_the_next_one_skips_every_stage(fresh, tmp_path):
    fresh.without_rl()
    fresh.run("git", "init", "-q", "--bare", str(origin := tmp_path / "origin.git"))
    fresh.run("git", "remote", "add", "origin", "../origin.git")
    fresh.run("dvc", "remote", "add", "--default", "store", "../store")
    fresh.commit()
    fresh.run("git", "push", "-q", "origin", "main")
    # A push is refused if the alias has moved before it.
    hook = origin / "hooks/pre-receive"
    hook.write_text(
        f"#!/bin/sh\n! ls {fresh.folder}/.practicum/artifacts/*/artifacts/agent || test -e {tmp_path}/later\n"
    )
    hook.chmod(0o755)
    fresh.set({"sft.epochs": 0})  # the run must not see uncommitted edits
    output = fresh.run("practicum", "schedule", "--cron", "* * * * *", "--push")
    assert "practicum ui" in output and "prefect worker start --pool practicum" in output
    with user_interfaces(fresh) as (_, prefect), (server := Server(fresh, prefect)).worker():
        assert server.deployment["version"] in output
        wait_until(lambda: len(server.runs("COMPLETED")) > 1 or server.runs("FAILED", "CRASHED"), 600, every=2)
        assert [run["state"]["message"] for run in server.runs("FAILED", "CRASHED")] == []
        first, second, *_ = server.runs("COMPLETED")
        stages = server.subflows(first)
        names = ["synthesize", "collect", "curate", "sft", "evaluate_base", "evaluate_sft", "report", "promote"]
        assert [(run["name"], run["state_type"]) for run in stages] == [(name, "COMPLETED") for name in names]
        assert "Validation passed" in server.log(stages[2]) and "Running stage 'sft'" in server.log(first)
        assert "Version 1 is promoted" in server.summary(first) and "| final " in server.summary(first)
        assert server.subflows(second) == [] and "Every stage was up to date" in server.summary(second)
        assert first["end_time"] < second["start_time"] and second["total_run_time"] < first["total_run_time"] / 3
        assert fresh.run("git", "-C", str(origin), "rev-list", "--count", "main").strip() == "3"
        assert fresh.champion() == 1 and not (fresh.folder / "dvc.lock").exists()

        teammate = fresh.clone(tmp_path / "teammate", origin)
        teammate.run("dvc", "pull")
        checkout = fresh.folder / ".practicum/checkouts/fresh/work"
        assert teammate.weights("final") == (checkout / "models/final/model.safetensors").read_bytes()
        assert teammate.repro("report") == []

        (tmp_path / "later").touch()
        fresh.env["PREFECT_API_URL"] = prefect
        fresh.run("practicum", "schedule", "--cron", NEVER, "--push", "--flywheel")
        assert server.deployment["version"] not in output
        assert server.wait(round_run := server.submit())["type"] == "COMPLETED"
        assert "Round 1 starts from version 1" in server.summary(round_run)
    teammate.run("git", "checkout", ".")
    teammate.run("git", "pull", "-q")
    teammate.run("dvc", "pull")
    assert teammate.yaml("params.yaml")["flywheel"]["round"] == 1 and teammate.repro("report") == []


@contextmanager
def webhook():
    received = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(self.rfile.read(int(self.headers["Content-Length"])).decode())
            self.send_response(200)
            self.end_headers()

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", received
        server.shutdown()


@pytest.mark.slow
def test_runs_survive_cancelling_a_killed_worker_a_stall_and_faults(fresh):
    fresh.set({"sft.epochs": 1000, "sft.batch_episodes": 1})
    fresh.commit()
    with user_interfaces(fresh) as (_, prefect), webhook() as (hook, notices):
        server, fresh.env["PREFECT_API_URL"] = Server(fresh, prefect), prefect
        block = f"Hook(name='ops', url={hook!r}, json_data={{'text': '{{{{subject}}}}: {{{{body}}}}'}}).save('ops')"
        fresh.run(
            "python", "-c", f"from prefect.blocks.notifications import CustomWebhookNotificationBlock as Hook; {block}"
        )
        options = ["practicum", "schedule", "--cron", NEVER, "--notify"]
        assert "no notification block" in fresh.run(*options, "custom-webhook/absent", fails=True)
        fresh.run(*options, "custom-webhook/ops")

        first, *missed = (server.submit(minutes_ago) for minutes_ago in (30, 20, 10))
        with server.worker() as worker:
            wait_until(lambda: list(fresh.folder.glob(".practicum/checkpoints/sft/*")), 400)
            assert [server.state(run)["type"] for run in missed] == ["CANCELLED"] * 2
            server.post(f"/flow_runs/{first['id']}/set_state", state={"type": "CANCELLING"})
            assert server.wait(first, 90)["type"] == "CANCELLED"
            wait_until(lambda: not training(fresh), 20)

            killed = server.submit()
            wait_until(lambda: training(fresh), every=1)
            kill_all(worker)
        fresh.set({"sft.epochs": 0})
        fresh.commit()
        with server.worker():
            state = server.wait(refused := server.submit())
            assert server.state(killed)["type"] == "CRASHED"
            assert state["type"] == "FAILED" and "sft.epochs is 0" in state["message"]
            assert server.log(refused).count("Working on main") == 1

            fresh.set({"sft.epochs": 1000})
            fresh.commit()
            stalled = server.submit(stall_minutes=0.4)
            for process in wait_until(lambda: training(fresh), every=1):
                process.suspend()
            assert "The run stalled" in server.wait(stalled)["message"] and not training(fresh)
        wait_until(lambda: any("The run stalled" in notice for notice in notices), 60)
        assert re.findall(r"fresh is (Crashed|Failed)", " ".join(notices)) == ["Crashed", "Failed", "Failed"]

        fresh.set({"sft.epochs": 1})
        fresh.without_rl()
        fresh.commit()
        port = free_port()
        with server.worker(MLFLOW_TRACKING_URI=f"http://127.0.0.1:{port}", MLFLOW_HTTP_REQUEST_MAX_RETRIES="0"):
            retried = server.submit()
            wait_until(lambda: server.log(retried).count("Working on main") == 2, every=2)
            assert "The MLflow tracking store does not answer" in server.log(retried)
