"""The process that runs untrusted SQL. It reads one JSON request a line and writes one reply a line."""

import datetime
import json
import re
import signal
import sqlite3
import sys
from decimal import Decimal
from functools import lru_cache
from pathlib import Path
from typing import Any

import duckdb

from practicum.environments.sql.engines import Connection, EngineError, connect_duckdb, connect_sqlite

_MAX_REPLY_BYTES = 16 * 2**20
_READ_ONLY = "only one read-only SELECT is allowed"
_SQLITE_READS = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE)
_NOT_CODE = re.compile(r"'(?:[^']|'')*'|--[^\n]*|/\*.*?\*/", re.DOTALL)
# These would make an episode depend on the clock, on chance or on the machine, or would change the engine's state.
_UNREPEATABLE = re.compile(
    r"\b(?:(?:random(?:blob)?|gen_random_uuid|uuid(?:v\d)?|setseed|now|today|sleep_ms|transaction_timestamp|txid_current"
    r"|(?:get_)?current_\w+|duckdb_\w+|pragma_database\w+|query|json_execute_serialized_sql|write_log|\w*checkpoint"
    r'|(?:en|dis)able_(?:logging|profiling)|\w+_(?:extension|external_resource\w*))"?\s*\('
    r"|(?:current_(?:date|time|timestamp)|localtime(?:stamp)?|tablesample|using\s+sample|duckdb_\w+)\b)",
    re.IGNORECASE,
)
_SQLITE_NOW = re.compile(r"\b(?:date|time|datetime|julianday|unixepoch|strftime)\s*\((?:\s*\)|[^()]*'now')", re.I)


class Refused(Exception):
    pass


class Forbidden(Refused):
    """An attempt to write, or to reach beyond the database."""


@lru_cache(maxsize=2)  # a database and its perturbed copy
def open_locked(dialect: str, path: Path, memory_mb: int) -> Connection:
    if dialect == "sqlite":
        sqlite = connect_sqlite(path, read_only=True)
        sqlite.execute("pragma temp_store = memory")
        sqlite.execute(f"pragma hard_heap_limit = {memory_mb * 2**20}")
        sqlite.set_authorizer(lambda action, *_: sqlite3.SQLITE_OK if action in _SQLITE_READS else sqlite3.SQLITE_DENY)
        return sqlite
    duck = connect_duckdb(path, read_only=True, memory_limit=f"{memory_mb}MiB", temp_directory="")
    duck.execute("set enable_external_access = false; set lock_configuration = true")
    return duck


def run(connection: Connection, query: str, max_rows: int, max_join_rows: int) -> dict[str, Any]:
    if found := _UNREPEATABLE.search(_NOT_CODE.sub(" ", query)) or _SQLITE_NOW.search(query):
        raise Refused(f"{found.group().rstrip('( ')} is not allowed: results must be repeatable")
    if isinstance(connection, duckdb.DuckDBPyConnection):
        _check_duckdb(connection, query, max_join_rows)
    cursor = connection.execute(query)
    if not cursor.description:
        raise Refused(_READ_ONLY)
    rows, columns = cursor.fetchmany(max_rows + 1), [column[0] for column in cursor.description]
    return {"rows": rows[:max_rows], "columns": columns, "truncated": len(rows) > max_rows}


def _check_duckdb(connection: duckdb.DuckDBPyConnection, query: str, max_join_rows: int) -> None:
    statements = connection.extract_statements(query)
    if any(statement.type != duckdb.StatementType.SELECT for statement in statements):
        raise Forbidden(_READ_ONLY)
    if len(statements) != 1:
        raise Refused(_READ_ONLY)
    # Judging a runaway join by its plan gives the same answer on every machine; a timeout may not.
    if re.search(r"\bjoin\b", query, re.IGNORECASE):
        plan = connection.execute(f"explain (format json) {statements[0].query}").fetchall()[0][1]
        if max(map(int, re.findall(r'"Estimated Cardinality": "(\d+)"', plan)), default=0) > max_join_rows:
            raise Refused("the join gives too many rows; join on a key")


def plain(value: object) -> object:
    if isinstance(value, Decimal):
        return float(value)
    if isinstance(value, datetime.datetime):
        return str(value.replace(tzinfo=None))  # the session is in UTC
    return value.hex() if isinstance(value, bytes) else str(value)


def _is_forbidden(error: Exception) -> bool:
    denied = isinstance(error, sqlite3.Error) and str(error).startswith(("not authorized", "authorization denied"))
    return denied or isinstance(error, Forbidden | duckdb.PermissionException)


def _brief(error: Exception) -> str:
    message = re.split(r"\n+LINE \d", str(error))[0]
    return " ".join(re.sub(r"^[A-Za-z ]+ Error: ", "", message).split())[:160]


def main() -> None:
    config = json.loads(sys.argv[1])
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    print("ready", flush=True)
    for line in sys.stdin:
        dialect, path, query, max_join_rows = json.loads(line)
        connection = open_locked(dialect, Path(path), config["query_memory_mb"])
        # The parent enforces the limit. Should it be killed first, the alarm ends this process.
        signal.setitimer(signal.ITIMER_REAL, config["query_seconds"] + 1)
        try:
            reply = json.dumps(run(connection, query, config["max_rows"], max_join_rows), default=plain)
            if len(reply) > _MAX_REPLY_BYTES:
                raise Refused("the result is too large")
        except (MemoryError, duckdb.OutOfMemoryException):
            reply = json.dumps({"error": config["memory_error"]})
        except (*EngineError, Refused, ValueError, TypeError, OverflowError) as error:
            reply = json.dumps({"error": _brief(error), "forbidden": _is_forbidden(error)})
        signal.setitimer(signal.ITIMER_REAL, 0)
        print(reply, flush=True)


if __name__ == "__main__":
    main()
