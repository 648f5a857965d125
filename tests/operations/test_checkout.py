"""A scheduled run's working copy, with real git and DVC and a graph of one quick stage."""

import shutil
import socket

import pytest

from practicum.errors import PassingFault
from practicum.operations.checkout import Checkout
from practicum.operations.commands import Commands
from practicum.operations.reproduce import Reproduction
from tests.project import Project

GRAPH = "stages:\n  join:\n    cmd: cat loose/a tracked > joined\n    deps: [loose, tracked]\n    outs: [joined]\n"
PARAMS = "data: {path: loose}\nmodel: {name: some/model}\nflywheel: {inbox: inbox}\n"


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path / "project")
    (project.folder / "loose").mkdir(parents=True)
    files = {
        "dvc.yaml": GRAPH,
        "params.yaml": PARAMS,
        "loose/a": "a",
        "tracked": "b",
        ".gitignore": "/loose\n/joined\n",
    }
    for name, text in files.items():
        (project.folder / name).write_text(text)
    setup = """git init -qb main && git init -q --bare ../origin && git remote add origin ../origin
        dvc init -q && dvc remote add -q --default store ../store && dvc add -q tracked && dvc push -q
        git add -A && git commit -qm Start && git push -q origin main"""
    project.run("sh", "-ec", setup)
    (tmp_path / "work").mkdir()
    return project


def scheduled(project):
    commands = Commands(project.folder.parent / "work")
    return Checkout(project.folder, "main", "origin", commands), Reproduction(commands)


def test_it_fetches_tracked_data_reads_loose_data_and_remakes_outputs_that_were_never_pushed(project, tmp_path):
    project.run("sh", "-ec", "dvc repro -q && git add dvc.lock && git commit -qm Results && git push -q origin main")
    shutil.rmtree(project.folder / ".dvc/cache")
    checkout, reproduction = scheduled(project)
    checkout.update()
    reproduction.run()
    assert (tmp_path / "work/joined").read_text() == "ab" and "Stages that ran: join" in reproduction.summary()


def test_a_branch_that_moved_is_a_passing_fault_and_the_retry_pushes_on_top_of_it(project):
    checkout, reproduction = scheduled(project)
    checkout.update()
    reproduction.run()
    project.run("sh", "-ec", "git commit -q --allow-empty -m Meanwhile && git push -q origin main")
    with pytest.raises(PassingFault):
        checkout.publish()
    checkout.update()
    reproduction.run()
    checkout.publish()
    log = project.run("git", "-C", "../origin", "log", "--format=%s", "main").splitlines()
    assert log == ["Record the results of a scheduled run", "Meanwhile", "Start"]
    assert sum("Running stage" in line for line in reproduction.lines) == 1


def test_remotes_that_do_not_answer_are_passing_faults_that_show_no_password(project, tmp_path, capsys):
    checkout, reproduction = scheduled(project)
    checkout.update()
    reproduction.run()
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"http://me:hunter2@127.0.0.1:{silent.getsockname()[1]}/store"
        project.run("dvc", "remote", "modify", "--local", "store", "url", address)
        with pytest.raises(PassingFault) as pushing:
            checkout.publish()
        project.run("git", "remote", "set-url", "origin", address)
        with pytest.raises(PassingFault) as fetching:
            scheduled(project)[0].update()
    assert "hunter2" not in f"{pushing.value} {fetching.value} {capsys.readouterr()}"
    assert not [file for file in (tmp_path / "work").rglob("*") if file.is_file() and b"hunter2" in file.read_bytes()]
