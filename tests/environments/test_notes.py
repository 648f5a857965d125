import shutil
import sqlite3
from contextlib import closing

import duckdb
import pytest

from practicum.environments.sql.environment import SqlEnvironment
from practicum.environments.sql.notes import Notes, read_notes
from practicum.environments.sql.snapshot import take_snapshots
from practicum.errors import PracticumError
from practicum.settings import Synthesize
from practicum.synthesis.generate import synthesize
from tests.support import LIMITS, problem

NOTES = """
joins: Orders.Quantity -> customers.id
not_joins: [orders.customer_id -> customers.id]
columns: {regions.area: square miles}
terms:
  bulk: quantity > 50
  margin: products.price * 0.25
exclude:
"""
SIZES = Synthesize(train=150, validation=4, test=4)


def test_notes_correct_joins_and_reach_the_prompt_and_the_questions(shop, tmp_path):
    (tmp_path / "notes.yaml").write_text(NOTES)
    take_snapshots(shop, tmp_path / "out", read_notes(tmp_path / "notes.yaml"))
    with SqlEnvironment(tmp_path / "out", LIMITS) as environment:
        prompt = environment.start(problem()).prompt[0]["content"]
    assert "customer_id, product_id -> products, quantity -> customers" in prompt
    assert "area [square miles]" in prompt and prompt.endswith("bulk: quantity > 50\nmargin: price * 0.25")
    pairs = [(p.question, p.reference["sql"] or "") for p in synthesize(tmp_path / "out", SIZES, LIMITS, 0).problems]
    for words, sql in {"bulk": "quantity > 50", "margin": "price * 0.25", "square miles": "area"}.items():
        assert any(words in question and sql in query for question, query in pairs)


@pytest.mark.parametrize(
    ("notes", "message"),
    [
        ({"exclude": ["customers.agee"]}, "customers.agee, which the data lacks.* Did you mean customers.age"),
        ({"joins": ["customers.id -> orders.quantity"]}, "right side repeats"),
        ({"joins": ["customers.id"]}, "child.column -> parent.key"),
        ({"terms": {"odd": "age > price"}}, "columns of one table"),
        ({"terms": {"all": "sum(price)"}}, "about a single row"),
        ({"terms": {"old": "age > 60"}, "exclude": ["customers.age"]}, "columns of one table"),
        ({"databases": {"other": {}}}, "database other"),
    ],
)
def test_a_mistake_in_the_notes_is_named_and_leaves_nothing(shop, tmp_path, notes, message):
    with pytest.raises(PracticumError, match=message):
        take_snapshots(shop, tmp_path / "out", Notes(**notes))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("kind", ["csv", "parquet", "sqlite", "duckdb"])
def test_an_excluded_column_leaves_no_byte_in_the_snapshot(tmp_path, kind):
    (source := tmp_path / "in").mkdir()
    connect = sqlite3.connect if kind == "sqlite" else duckdb.connect
    with closing(connect(source / "all.db" if kind in ("sqlite", "duckdb") else ":memory:")) as connection:
        connection.execute("create table people (id integer, town text, ssn_hidden text primary key)")
        connection.execute("insert into people values (1, 'Oslo', 'hidden-1'), (2, 'Rome', 'hidden-2')")
        connection.execute("create table hidden_log as select 'hidden-3' as entry")
        connection.execute("create view everyone as select * from people")
        connection.commit()
        for table in ("people", "hidden_log") if kind in ("csv", "parquet") else ():
            connection.execute(f"copy {table} to '{source}/{table}.{kind}'")
    take_snapshots(source, tmp_path / "out", Notes(exclude=["*.SSN_hidden", "hidden_log"]))
    assert not [file for file in (tmp_path / "out").rglob("*") if b"hidden" in file.read_bytes().lower()]
    with SqlEnvironment(tmp_path / "out", LIMITS) as environment:
        assert environment.desks[""].run("select * from people").rows == [[1, "Oslo"], [2, "Rome"]]


def test_a_folder_of_databases_is_one_project(database, tmp_path):
    for name in ("north", "south"):
        (tmp_path / "in" / name).mkdir(parents=True)
        shutil.copy(database.original, tmp_path / "in" / name / f"{name}.duckdb")
    take_snapshots(tmp_path / "in", tmp_path / "out", Notes(databases={"south": Notes(exclude=["regions"])}))
    made = synthesize(tmp_path / "out", SIZES.model_copy(update={"train": 40}), LIMITS, 0).problems
    with SqlEnvironment(tmp_path / "out", LIMITS) as environment:
        shown = {p.database: "regions(" in environment.start(p).prompt[0]["content"] for p in made}
    assert shown == {"north": True, "south": False}
    few, only = SIZES.model_copy(update={"train": 9}), LIMITS.model_copy(update={"only": ["south"]})
    assert {p.database for p in synthesize(tmp_path / "out", few, only, 0).problems} == {"south"}
