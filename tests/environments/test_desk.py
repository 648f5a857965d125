"""Implied joins, values, names and the prompt."""

import sqlite3
from contextlib import closing
from dataclasses import replace

import duckdb
import pytest

from practicum.environments.sql.answers import same_answer
from practicum.environments.sql.environment import ABSTENTION, SqlEnvironment
from practicum.environments.sql.notes import Notes
from practicum.environments.sql.shorthand import shortened
from practicum.environments.sql.snapshot import take_snapshots
from practicum.records import Origin, Status
from tests.support import DONE, LIMITS, TURNS, problem, says, teach

SCHEMA = """
create table town (id integer primary key, name text, "Post Code" text);
create table pilot (id integer primary key, name text, pay integer, sex text, home integer references town (id));
create table trip (n integer, pilot integer references pilot (id), miles integer,
    origin integer references town (id), dest integer references town (id));
create table island (size integer);
insert into town values (1, 'São Paulo', 'S1'), (2, 'Northampton', 'N1'), (3, 'France', 'F1');
insert into pilot values (1, 'Ann Lee', 10, 'F', 1), (2, 'Bob Ray', 20, 'M', 1), (3, 'Cy Dunn', 40, 'M', 2);
insert into trip values (1, 1, 5, 1, 2), (2, 1, 6, 1, 2), (3, 2, 7, 2, 1), (4, 3, 1, 3, 1);
insert into island values (1), (2)"""


@pytest.fixture(scope="module", params=[sqlite3.connect, duckdb.connect])
def air(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("air")
    with closing(request.param(folder / "air.db")) as connection:
        for statement in SCHEMA.split(";"):
            connection.execute(statement)
        connection.commit()
    take_snapshots(folder / "air.db", folder / "out", Notes())
    with SqlEnvironment(folder / "out", LIMITS) as environment:
        yield environment


@pytest.mark.parametrize(
    ("query", "rows"),
    [
        ("select count(*) from trip where pay > 15", [[2]]),
        ("select town.name from pilot where pay = 40", [["Northampton"]]),
        ('select "Post Code" from pilot where pay = 40', [["N1"]]),
        ("select p.name from pilot as p where town.name = 'Northampton'", [["Cy Dunn"]]),
        ("select sum(pay) from pilot where miles > 4", [[30]]),  # a join would give 40
        ("select pilot.name from pilot where miles > 4 and pay < 15 and trip.n < 9", [["Ann Lee"]]),
        ("select pilot.name, miles from pilot where pay = 10", [["Ann Lee", 5], ["Ann Lee", 6]]),
        ("select pilot.name from trip group by pilot.id order by count(*) desc limit 1", [["Ann Lee"]]),
        ("select sex, count(*) from pilot", [["F", 1], ["M", 2]]),
        ("select count(*) from trip join town on dest = town.id where town.id = 1 and pay = 20", [[1]]),
        ("select pay from pilot where pilot.id not in (select trip.pilot from trip where miles > 4)", [[40]]),
        ("select pay from pilot where miles = 5 intersect select pay from pilot where miles = 6", [[10]]),
    ],
)
def test_a_query_gets_the_joins_that_it_implies(air, query, rows):
    desk = air.desks[""]
    assert same_answer(rows, desk.run(query).rows, ordered=False), desk.run(query)
    assert desk.sandbox.run(desk.full_query(query)) == desk.run(query)


@pytest.mark.parametrize(
    ("query", "advice"),
    [
        ("select town.name from trip", "write join town on dest = town.id or join town on origin = town.id"),
        ("select name from trip", "write pilot.name or town.name"),
        ("select size from pilot", "nothing joins island to pilot"),
        ("select sum(pay), max(miles) from pilot", "would count pay several times"),
    ],
)
def test_an_unclear_join_is_never_guessed(air, query, advice):
    assert advice in air.desks[""].run(query).error


def test_a_persons_query_is_respelt_only_to_the_same_effect(air):
    query = "SELECT T1.name FROM pilot AS T1 JOIN town AS T2 ON T1.home = T2.id WHERE T2.name = 'Northampton'"
    assert shortened(query, False, air.desks[""]) == "select pilot.name from pilot where town.name = 'Northampton'"
    twice = "SELECT sum(pay) FROM pilot JOIN trip ON pilot.id = trip.pilot"
    assert air.desks[""].run(shortened(twice, False, air.desks[""])).rows == [[80]]


@pytest.mark.parametrize(
    ("question", "values"),
    [
        ("Who lives in sao paulo or NORTHAMPTON?", "town.name = 'São Paulo', town.name = 'Northampton'"),
        ("Pilots of Northamtpon", "town.name = 'Northampton'"),
        ("List French towns and female pilots.", "town.name = 'France', sex = 'F'"),
        ("What is Ann Lee's pay?", "pilot.name = 'Ann Lee'"),
        ("How many miles did a pilot fly in all?", ""),
    ],
)
def test_the_values_that_a_question_mentions_follow_it(air, question, values):
    assert air.start(problem(question=question)).prompt[1]["content"] == question + f"\nValues: {values}" * bool(values)


def test_a_value_that_is_not_stored_is_looked_up_and_a_rightly_empty_result_stands(air):
    def shown(condition):
        return air.start(problem()).call("sql", {"query": f"select pay from pilot where {condition}"}).text

    assert shown("pilot.name = 'Dunn'") == "Error: no name is 'Dunn'. Values: pilot.name = 'Cy Dunn'"
    assert shown("pilot.name = 'bob ray'").endswith("Values: pilot.name = 'Bob Ray'")
    assert shown("pilot.name = 'Zed'") == shown("pilot.name = 'Bob Ray' and pay > 99") == "(0 rows)"


@pytest.mark.parametrize(
    ("text", "allowed"),
    [
        ("select pa", True),
        ("select pay, count(*) as total from pilot where town.name = 'any thing", True),
        ('select t1."Post Code" from town as t1 order by 1 desc ', True),
        ("with rich as (select * from pilot) select lower(name) from rich", True),
        ("select salary", False),
        ("select pa from", False),
        ("select pilot.mi", False),
        ("select pay from pilots", False),
        ("select pay from miles ", False),
    ],
)
def test_names_are_held_to_the_schema(air, text, allowed):
    assert air.desks[""].names.allow(text) is allowed


def test_a_greedy_agent_cannot_write_a_name_that_does_not_exist(rollouts, database):
    def first_query(agent, temperature=0):
        (episode,) = agent.sample([problem()], TURNS, temperature)
        return agent.policy.chat.tokenizer.decode(episode.calls[0].tokens)

    teach(rollouts, {problem().question: [says("select count(*) from ordinals"), DONE]})
    with SqlEnvironment(database.original.parent, LIMITS.model_copy(update={"names": "free"})) as free:
        assert "from ordinals" in first_query(replace(rollouts, environment=free))
    assert "from ordinals" in first_query(rollouts, 0.05)
    assert "from orders" in first_query(rollouts).lower()


def test_abstaining_is_right_only_where_the_data_cannot_answer(rollouts):
    def outcome(sql, *turns):
        episode = rollouts.script(problem(sql), turns, TURNS, Origin.POLICY)
        return episode.solved, episode.answered, episode.status

    count, abstention = "select count(*) from orders", says(content=ABSTENTION)
    assert outcome(None, abstention) == (True, True, Status.FINISHED)
    assert outcome(None, says(count), DONE) == (False, True, Status.FINISHED)
    assert outcome(count, abstention) == outcome(count, says(count), abstention) == (False, False, Status.VOID)


def test_written_joins_are_demonstrated_as_plain_sql(database, environment):
    task = replace(problem(), reference={"sql": "in full", "short": "in short"})
    with SqlEnvironment(database.original.parent, LIMITS.model_copy(update={"joins": "written"})) as written:
        assert [each.demonstrate(task, None)[0] for each in (environment, written)] == [
            says("in short"),
            says("in full"),
        ]


def test_a_schema_of_100_tables_shows_each_question_the_tables_that_it_needs(tmp_path):
    with closing(sqlite3.connect(tmp_path / "big.db")) as connection, connection:
        for number in range(98):
            connection.execute(
                f"create table area{number}_log as select 1 as id, 2 as reading{number}, 3 as made_on_site"
            )
        connection.execute("create table customer as select 1 as id, 'Oslo' as city")
        columns = ", ".join(f"0 as extra{number}" for number in range(300))
        connection.execute(f"create table invoice as select {columns}, 1 as customer_id, 5 as amt")
    take_snapshots(tmp_path / "big.db", tmp_path / "out", Notes())
    with SqlEnvironment(tmp_path / "out", LIMITS) as environment:
        shown = environment.start(problem(question="What amount did clients in oslo pay on invoices?")).prompt[0][
            "content"
        ]
    assert "\ncustomer(id, city)" in shown and ", amt)" in shown and len(shown) < 1000
