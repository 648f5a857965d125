import http.server
import shutil
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
import pytest

from practicum.environments.sql.environment import SqlEnvironment
from practicum.environments.sql.sandbox import Sandbox
from practicum.environments.sql.schema import Database
from practicum.environments.sql.snapshot import take_snapshot
from practicum.errors import EnvironmentFault
from tests.support import DONE, LIMITS, problem

ENDLESS = "with recursive t(n) as (select 1 union all select n + 1 from t) select count(*) from t"


@pytest.fixture(scope="module", params=["duckdb", "sqlite"])
def either(request, database, tmp_path_factory):
    if request.param == "duckdb":
        return database
    folder = tmp_path_factory.mktemp("sqlite")
    with closing(sqlite3.connect(folder / "shop.sqlite")) as connection, connection:
        connection.execute("create table orders (id integer primary key, quantity integer)")
        connection.executemany("insert into orders values (?, ?)", [(i, i % 7) for i in range(300)])
    return take_snapshot(folder / "shop.sqlite", folder / "database")


def workers():
    return [child for child in psutil.Process().children() if "sql.worker" in " ".join(child.cmdline())]


def test_nothing_is_written_and_no_other_file_is_read(either, tmp_path):
    secret, target = tmp_path / "secret.csv", tmp_path / "written"
    secret.write_text("a\nhidden\n")
    before = either.original.read_bytes()
    refused = [
        "delete from orders",
        "drop table orders",
        "create temp table t as select 1",
        "select 1; delete from orders",
        "with t as (select 1) delete from orders",
        "pragma journal_mode = wal",
        "set enable_external_access = true",
        f"attach '{target}' as other",
        f"vacuum into '{target}'",
        f"copy orders to '{target}'",
        f"select * from read_csv('{secret}')",
        f"select * from '{secret}'",
        f"select * from glob('{tmp_path}/*')",
        f"select * from read_blob('{either.perturbed}')",
        f"select load_extension('{target}')",
        "",
        "select '\0",
        "select '\ud800'",
    ]
    with Sandbox(either, LIMITS) as sandbox:
        assert [query for query in refused if not sandbox.run(query).error] == []
        assert sandbox.run("select count(*) from orders").rows == [[300]]
    assert either.original.read_bytes() == before
    assert not target.exists()


def test_a_query_cannot_reach_a_server(database):
    visits = []

    class Recorder(http.server.BaseHTTPRequestHandler):
        def handle(self):
            visits.append(self.client_address)

    with http.server.HTTPServer(("127.0.0.1", 0), Recorder) as server, Sandbox(database, LIMITS) as sandbox:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        assert sandbox.run(f"select * from read_csv('http://127.0.0.1:{server.server_port}/a.csv')").error
        server.shutdown()
    assert not visits


def test_results_cannot_depend_on_chance_or_the_clock(either):
    with Sandbox(either, LIMITS) as sandbox:
        for query in ("select random()", "select RANDOM /**/ ()", "select current_date", "select date('now')"):
            assert "repeatable" in sandbox.run(query).error
        assert sandbox.run("select 'random()' as current_total").rows == [["random()"]]


def test_pitfall_23_an_endless_query_is_killed_and_the_next_answer_scores(either):
    others = workers()
    with SqlEnvironment(either.original.parent, LIMITS.model_copy(update={"query_seconds": 0.5})) as environment:
        session = environment.start(problem())
        session.call("sql", {"query": "select 1"})
        started = time.monotonic()
        with ThreadPoolExecutor(1) as pool:
            result = pool.submit(session.call, "sql", {"query": ENDLESS}).result()
        assert time.monotonic() - started < 1.4
        assert result.error and "too long" in result.text
        assert workers() == others
        session.call("sql", {"query": "select count(id) from orders"})
        assert session.grade(DONE) == {"correct": 1}
    assert workers() == others


def test_memory_and_rows_are_limited(either):
    doubling = "with recursive t(s, n) as (select 'x', 0 union all select s || s, n + 1 from t where n < 29)"
    with Sandbox(either, LIMITS.model_copy(update={"query_memory_mb": 64, "query_seconds": 60})) as sandbox:
        assert "memory" in sandbox.run(f"{doubling} select max(length(s)) from t").error
        many = sandbox.run("select a.id from orders a, orders b, orders c")
        assert many.truncated and len(many.rows) == LIMITS.max_rows


def test_a_runaway_join_is_refused_by_its_plan(database):
    joins = " ".join(f"join orders o{i} using (channel)" for i in range(4))
    with Sandbox(database, LIMITS) as sandbox:
        assert "too many rows" in sandbox.run(f"select count(*) from orders {joins}").error


def test_forbidden_attempts_are_told_from_mistakes(either):
    attempts = ["delete from orders", "drop table orders", "attach 'other.db' as other"]
    attempts += ["select * from read_csv('notes.csv')", "select * from 'notes.csv'"] * (
        either.schema().dialect == "duckdb"
    )
    with Sandbox(either, LIMITS) as sandbox:
        assert [query for query in attempts if not sandbox.run(query).forbidden] == []
        assert not any(
            sandbox.run(query).forbidden for query in ("selec 1", "select nothing", "select 1; select 2", "")
        )


def test_a_worker_that_keeps_dying_is_a_fault(either, tmp_path):
    shutil.copy(either.schema_file, tmp_path)
    with Sandbox(Database(tmp_path), LIMITS) as sandbox, pytest.raises(EnvironmentFault):
        sandbox.run("select 1")


def test_a_worker_that_is_killed_is_replaced_and_changes_no_result(either):
    others = workers()
    with Sandbox(either, LIMITS) as sandbox:
        sandbox.run("select 1")
        next(worker for worker in workers() if worker not in others).kill()
        assert sandbox.run("select 2").rows == [[2]]
