import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

KILL_AT_THE_TWENTIETH_MIGRATION = """
import itertools, os
from alembic.runtime.migration import HeadMaintainer
count, update = itertools.count(), HeadMaintainer.update_to_step
HeadMaintainer.update_to_step = lambda *arguments: os._exit(9) if next(count) == 20 else update(*arguments)
"""


@pytest.mark.parametrize(
    ("script", "file", "table"),
    [
        ("from practicum.tracking.store import Store; Store().experiment", "mlflow.db", "runs"),
        ("from practicum.tracking.prefect_server import *; create_database()", "prefect/prefect.db", "flow_run"),
    ],
    ids=["mlflow", "prefect"],
)
def test_a_kill_while_a_store_is_first_made_leaves_nothing_in_the_way(tmp_path, script, file, table):
    options = {"cwd": tmp_path, "env": {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}}
    assert subprocess.run([sys.executable, "-c", KILL_AT_THE_TWENTIETH_MIGRATION + script], **options).returncode == 9
    store = tmp_path / ".practicum" / file
    assert not store.exists()
    subprocess.run([sys.executable, "-c", script], **options, check=True, timeout=120)
    with closing(sqlite3.connect(store)) as connection:
        assert connection.execute(f"select count(*) from {table}").fetchall() == [(0,)]
