import subprocess

import pytest
from dvc.repo import Repo

from practicum.project.graph import git_commit


@pytest.mark.parametrize("with_git", [True, False])
def test_a_project_without_a_commit_has_none_to_record(tmp_path, monkeypatch, with_git):
    monkeypatch.chdir(tmp_path)
    if with_git:
        subprocess.run(["git", "init", "--quiet"], check=True)
    Repo.init(str(tmp_path), no_scm=not with_git)
    assert git_commit() == ""
