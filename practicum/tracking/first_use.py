"""Makes a SQLite store appear whole. A kill during its first migrations would leave one that no later run can open."""

import os
import sqlite3
import tempfile
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from practicum.project.layout import scratch_folder


def create_whole(file: Path, migrate: Callable[[Path], object]) -> None:
    if file.exists():
        return
    file.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as quick, scratch_folder() as beside:
        migrate(draft := Path(quick, file.name))
        with closing(sqlite3.connect(draft)) as connection:  # this takes in its write-ahead log
            connection.execute("vacuum into ?", [str(beside / file.name)])
        with suppress(FileExistsError):  # another process was first
            os.link(beside / file.name, file)
