"""A user's own project: from an installed package to an answer."""

import json
import os
import shutil
import subprocess
import sys

import psutil
import pytest

from practicum.storage import read_episodes, read_problems
from tests.project import TINY, Project, answers, free_port, kill_all, wait_until
from tests.support import ROOT, shared_data, write_shop

QUESTION, QUERY = "How many orders came by web?", "select count(*) from orders where channel = 'web'"
SMALL = {key: value for key, value in TINY.items() if not key.startswith(("rl.", "data."))}


def test_query_explores_problems_and_episodes(finished):
    def rows(query):
        return [json.loads(line) for line in finished.run("practicum", "query", "--json", query).splitlines()]

    assert rows("select count(*) as n from problems where split = 'test'") == [{"n": 6}]
    scores = rows(
        "select avg(correct) as score from evaluations e join problems p on p.id = problem_id "
        "where model = 'sft' and split = 'test'"
    )
    assert scores == [{"score": finished.json("reports/metrics.json")["sft"]["test"]["pass_at_1"]}]
    assert "reference" in finished.run("practicum", "query", "select origin, queries, turns from curated")
    assert "The tables: problems, episodes" in finished.run("practicum", "query", "from nowhere", fails=True)


def start(tmp_path, model_folder, programs=None):
    (tmp_path / "learn.csv").write_text(f"question,sql\n{QUESTION},{QUERY}\nKept for scoring?,select 1\n")
    (tmp_path / "score.csv").write_text("question,answer\nKept for scoring?,1\nWho won the war?,unanswerable\n")
    (tmp_path / "notes.yaml").write_text("exclude: [customers.segment]")
    options = ["--notes", "notes.yaml", "--questions", "score.csv", "--train-questions", "learn.csv"]
    outside = Project(tmp_path)
    if programs:
        outside.env |= {"PATH": f"{programs}{os.pathsep}/usr/bin{os.pathsep}/bin", "PYTHONPATH": ""}
    outside.run("practicum", "init", "mine", "--data", str(write_shop(tmp_path / "shop")), *options)
    project = Project(tmp_path / "mine")
    project.env = outside.env
    project.set(SMALL | {"model.name": str(model_folder)})
    return project


@pytest.mark.slow
def test_an_installed_wheel_or_git_url_makes_a_project_that_trains_and_answers(model_folder, tmp_path):
    # The git URL is a repository of the working tree, so that the test covers what is not yet committed.
    listed = subprocess.check_output(["git", "ls-files", "-co", "--exclude-standard"], cwd=ROOT, text=True)
    for name in (name for name in listed.splitlines() if (ROOT / name).is_file()):
        (tmp_path / "source" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / "source" / name)
    source, pip = Project(tmp_path / "source"), str(tmp_path / "env/bin/pip")
    source.env["PYTHONPATH"] = ""
    source.run("git", "init", "-qb", "main")
    source.commit()
    source.run(sys.executable, "-m", "venv", str(tmp_path / "env"))
    source.run(pip, "wheel", "--no-deps", "--wheel-dir", str(tmp_path), ".")
    for place, package in {"wheel": next(tmp_path.glob("*.whl")), "git": f"git+{source.folder.as_uri()}"}.items():
        source.run(pip, "uninstall", "--yes", "practicum")
        source.run(pip, "install", "--constraint", "requirements.lock", str(package))
        (tmp_path / place).mkdir()
        project = start(tmp_path / place, model_folder, tmp_path / "env/bin")
        assert str(tmp_path / "env") in project.run("python", "-c", "import practicum; print(practicum.__file__)")
        project.run("dvc", "repro")
        assert f"Query: {QUERY}" in project.run("practicum", "ask", QUESTION)
        assert project.json("reports/metrics.json")["final"]["questions"]["n"] == 2
        assert "Kept for scoring?" not in [
            p.question for p in read_problems(project.folder / "data/problems/problems.parquet")
        ]
        made = (file for file in project.folder.rglob("*") if file.is_file() and "/code/" not in str(file))
        assert not [file for file in made if b"retail" in file.read_bytes()]
    (tmp_path / "git/score.csv").write_text("question,answer\nKept for scoring?,2\n")
    assert "sft" not in project.repro() and project.json("reports/metrics.json")["final"]["questions"]["n"] == 1


@pytest.mark.slow
def test_logs_and_a_teacher_on_a_real_server_go_through_the_graph(model_folder, tmp_path):
    project, port = start(tmp_path, model_folder), free_port()
    project.run("practicum", "import", str(shared_data("logs/react")))
    teacher = {"url": f"http://127.0.0.1:{port}/v1", "model": str(model_folder), "concurrency": 2, "reply_tokens": 16}
    params = project.folder / "params.yaml"
    teacher |= {"propose": 2, "reword": 2, "demonstrate": 2, "budget_tokens": 50_000}
    params.write_text(params.read_text().replace("teacher:", f"teacher: {json.dumps(teacher)} #", 1))
    project.set({"sft.epochs": 1})
    server = psutil.Popen(
        ["transformers", "serve", str(model_folder), "--host", "127.0.0.1", "--port", str(port)], env=project.env
    )
    try:
        wait_until(lambda: server.poll() is not None or answers(f"http://127.0.0.1:{port}/health"), every=0.5)
        project.run("dvc", "repro", "sft")
    finally:
        kill_all(server)
    spent = project.json("data/problems/teacher.json")["tokens"]
    assert spent > 500 and any(name.startswith("teacher_") for name in project.json("data/problems/rejected.json"))
    assert sum(e.origin == "logged" for e in read_episodes(project.folder / "data/curated/episodes.parquet")) > 100
    project.run("dvc", "repro", "--force", "collect")  # with the server gone, from the cache
    assert project.json("data/problems/teacher.json")["tokens"] == spent
