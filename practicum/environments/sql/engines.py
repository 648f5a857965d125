"""Connections to DuckDB and SQLite that give the same rows in the same order on every run."""

import sqlite3
from pathlib import Path
from typing import Any

import duckdb

from practicum.environments.sql.schema import Dialect

Connection = sqlite3.Connection | duckdb.DuckDBPyConnection
EngineError = (sqlite3.Error, duckdb.Error)


def connect(dialect: Dialect, path: Path, read_only: bool = False) -> Connection:
    return connect_sqlite(path, read_only) if dialect == "sqlite" else connect_duckdb(path, read_only)


def connect_sqlite(path: Path, read_only: bool = False) -> sqlite3.Connection:
    mode = "ro" if read_only else "rwc"
    connection = sqlite3.connect(f"{path.resolve().as_uri()}?mode={mode}", uri=True, isolation_level=None)
    connection.text_factory = lambda raw: raw.decode(errors="replace")
    return connection


def connect_duckdb(path: Path | str = ":memory:", read_only: bool = False, **config: Any) -> duckdb.DuckDBPyConnection:
    # With several threads, the order of unsorted rows and the last digits of sums vary.
    defaults: dict[str, Any] = {"threads": 1, "autoinstall_known_extensions": False, "autoload_known_extensions": False}
    defaults["memory_limit"] = "2GB"  # beyond it, copying large data goes through the disk
    connection = duckdb.connect(path, read_only=read_only, config=defaults | config)
    connection.execute("set TimeZone = 'UTC'; set enable_progress_bar = false; set python_enable_replacements = false")
    return connection
