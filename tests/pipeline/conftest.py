import psutil
import pytest

from tests.project import Project


@pytest.fixture(scope="session")
def finished(model_folder, tmp_path_factory):
    """Read it, and change a `project` instead."""
    project = Project(tmp_path_factory.mktemp("finished"), model_folder)
    project.output = project.run("dvc", "repro")
    project.survivors = psutil.wait_procs(project.processes(), timeout=15)[1]
    return project


@pytest.fixture
def project(finished, tmp_path):
    return finished.copy(tmp_path / "project")


@pytest.fixture
def fresh(model_folder, tmp_path):
    return Project(tmp_path / "fresh", model_folder)
