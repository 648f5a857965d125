import pytest
from typer.testing import CliRunner

from practicum.cli import app
from practicum.environments.sql.environment import SqlEnvironment
from practicum.environments.sql.live import LiveData
from practicum.environments.sql.notes import Notes
from practicum.environments.sql.postgres import download
from practicum.environments.sql.snapshot import take_snapshots
from practicum.errors import PracticumError
from practicum.files import folder_hash
from practicum.settings import Postgres
from tests.postgres import PASSWORD, postgres_server
from tests.support import LIMITS

TABLES = """
create table "Staff" (id int primary key, boss int references "Staff", "Full Name" text, salary text);
insert into "Staff" select n, nullif(n / 2, 0), 'Person ' || n, 'hidden' from generate_series(1, 2000) n;
create schema sales;
create table sales.deals (id bigint primary key, seller int references "Staff", value numeric(9, 2), closed date,
    seen timestamptz, won boolean, note text, tags text[]);
insert into sales.deals select n, 1 + n % 2000, n / 4.0, date '2024-01-01' + n % 300, '2024-01-01 12:00+02', n % 2 = 0,
    (array['', 'NULL', null, e'a "b",\\r\\nc', '007'])[1 + n % 5], '{x,y}' from generate_series(1, 5000) n"""
NOTES = {"exclude": ["staff.salary"]}


@pytest.fixture(scope="module")
def server():
    with postgres_server() as (owner, url):
        owner.execute(TABLES)
        yield owner, url


@pytest.fixture(autouse=True)
def password(monkeypatch):
    monkeypatch.setenv("PGPASSWORD", PASSWORD)


def copied(url, folder, sample_rows=None):
    download(Postgres(url=url, sample_rows=sample_rows, refresh_hours=None), Notes(**NOTES), folder / "files")
    take_snapshots(folder / "files", folder / "out", Notes(**NOTES))
    return SqlEnvironment(folder / "out", LIMITS)


def test_the_snapshot_is_whole_and_repeatable_and_lacks_what_is_excluded(server, tmp_path):
    with copied(server[1], tmp_path) as environment:
        desk, first = environment.desks[""], folder_hash(tmp_path / "files")
        assert desk.run("select * from sales_deals where id = 1").rows == [
            [1, 2, 0.25, "2024-01-02", "2024-01-01 10:00:00", False, "NULL", "{x,y}"]
        ]
        notes = desk.run("select note from sales_deals where id <= 5 order by id").rows
        assert notes == [["NULL"], [None], ['a "b",\r\nc'], ["007"], [""]]
        assert desk.run("select count(*) from sales_deals where \"Full Name\" = 'Person 7'").rows == [[3]]
        assert desk.run("select * from staff limit 1").columns == ["id", "boss", "Full Name"]
    server[0].execute('update "Staff" set boss = boss where id < 50')  # which moves rows on the disk
    with copied(server[1], tmp_path):
        assert folder_hash(tmp_path / "files") == first


def test_a_sample_keeps_every_row_that_its_rows_refer_to(server, tmp_path):
    with copied(server[1], tmp_path, sample_rows=100) as environment:
        ((deals, staff, people, lost_sellers, lost_bosses),) = (
            environment.desks[""]
            .run(
                "select (select count(*) from sales_deals), count(*), count(distinct id), "
                "(select count(*) from sales_deals where seller not in (select id from staff)), "
                "count(*) filter (where boss not in (select id from staff)) from staff"
            )
            .rows
        )
    assert 60 < deals < 150 and staff == people < 1000 and (lost_sellers, lost_bosses) == (0, 0)


def test_live_queries_see_new_rows_and_nothing_that_the_snapshot_hides(server, tmp_path):
    owner, url = server
    with copied(url, tmp_path, sample_rows=100) as environment:
        desk = environment.desks[""]
        desk.source = LiveData(url, Notes(**NOTES), desk.sandbox, LIMITS.model_copy(update={"query_seconds": 0.5}))
        count = "select count(*) from sales_deals where year(closed) = 2024 and \"full name\" = 'Person 7'"
        assert desk.run(count).rows == [[3]]
        owner.execute("insert into sales.deals (id, seller, closed) values (0, 7, '2024-05-05')")
        assert desk.run(count).rows == [[4]]
        owner.execute("delete from sales.deals where id = 0")
        assert desk.run("with one as (select * from staff where id = 3) select * from one").rows == [[3, 1, "Person 3"]]
        assert desk.run("select 7 / 2, avg(value) from sales_deals where id < 3").rows == [[3.5, 0.375]]
        refused = [
            "select salary from staff",
            "select * from pg_catalog.pg_class",
            "select * from pg_settings",
            "delete from staff",
        ]
        assert all(desk.run(query).error for query in refused)
        assert (
            "timeout"
            in desk.run("select count(*) from sales_deals a, sales_deals b, staff where a.id < b.id + boss").error
        )


def test_the_password_comes_from_the_environment_and_reaches_no_file(server, tmp_path, monkeypatch):
    def init(name, url):
        return CliRunner().invoke(app, ["init", str(tmp_path / name), "--data", url, "--sample-rows", "200"])

    made = init("good", server[1])
    assert made.exit_code == 0 and "sales_deals.seller -> Staff.id" in made.output
    refused = init("bad", server[1].replace("@", f":{PASSWORD}@"))
    assert refused.exit_code == 1 and "PGPASSWORD" in refused.output and PASSWORD not in refused.output
    assert not [file for file in tmp_path.rglob("*") if file.is_file() and PASSWORD.encode() in file.read_bytes()]
    monkeypatch.setenv("PGPASSWORD", "wrong")
    with pytest.raises(PracticumError, match="password authentication failed"):
        copied(server[1], tmp_path)
