from collections import Counter
from dataclasses import replace

import duckdb
import pytest

from practicum.environments.sql.environment import SqlEnvironment
from practicum.environments.sql.grading import same_answer
from practicum.environments.sql.schema import literal
from practicum.environments.sql.snapshot import take_snapshot
from practicum.errors import PracticumError
from practicum.settings import Synthesize
from practicum.synthesis.generate import part_of, synthesize
from practicum.synthesis.query import Condition, Query
from practicum.synthesis.questions import CATEGORIES
from practicum.synthesis.verify import rejection
from tests.support import DONE, LIMITS, shared_data

SIZES = Synthesize(train=195, validation=26, test=65, novel_share=0.2)


@pytest.fixture(scope="module")
def problems(database):
    return synthesize(database, SIZES, LIMITS, seed=0).problems


def where(*conditions):
    return tuple(Condition("compares", sql, "", sql.split()[0]) for sql in conditions)


def reward(environment, problem, query):
    session = environment.start(problem)
    session.call("sql", {"query": query})
    return session.grade(DONE)["correct"]


def test_every_split_is_full_and_spans_the_categories(problems):
    assert Counter(p.split for p in problems) == {"train": 195, "validation": 26, "test": 65}
    for split in ("train", "validation", "test"):
        assert {p.category for p in problems if p.split == split} == set(CATEGORIES)
    assert {p.difficulty for p in problems} == {"easy", "medium", "hard"}
    assert len({p.reference["sql"] for p in problems}) == len({p.question for p in problems}) == len(problems)


def test_a_seed_repeats_and_another_seed_moves_no_query_between_splits(database, problems):
    assert synthesize(database, SIZES, LIMITS, seed=0).problems == problems
    splits = {p.id: p.split for p in problems}
    others = synthesize(database, SIZES, LIMITS, seed=1).problems
    common = [p for p in others if p.id in splits]
    assert 0 < len(common) < len(others) / 2
    assert all(splits[p.id] == p.split for p in common)
    novel = {p.composition for p in problems if p.novel}
    assert sum(p.novel and p.split == "test" for p in problems) == 13
    assert not novel & {p.composition for p in problems + others if not p.novel}


def test_the_order_of_conditions_does_not_make_a_new_query():
    query = Query(("count(*)",), "orders", where("quantity > 3", "id < 9"))
    swapped = replace(query, where=query.where[::-1])
    assert query.sql != swapped.sql
    assert (query.canonical, part_of(query)) == (swapped.canonical, part_of(swapped))


def test_each_reference_scores_and_its_answer_written_out_does_not(environment, problems):
    for problem in problems:
        rows = environment.sandbox.run(problem.reference["sql"]).rows
        constant = "values " + ", ".join(f"({', '.join(map(literal, row))})" for row in rows)
        assert (reward(environment, problem, problem.reference["sql"]), reward(environment, problem, constant)) == (
            1,
            0,
        )


def test_pitfall_25_no_answer_is_empty_or_depends_on_the_order_of_table_rows(shop, environment, problems):
    with duckdb.connect() as shuffled:
        for file in shop.iterdir():
            shuffled.execute(f"create table {file.stem} as from read_csv('{file}') t order by hash(t)")
        for problem in problems:
            answer = environment.sandbox.run(problem.reference["sql"]).rows
            rows = shuffled.execute(problem.reference["sql"]).fetchall()
            rows = [[value.isoformat() if hasattr(value, "isoformat") else value for value in row] for row in rows]
            assert answer and same_answer(answer, rows, problem.reference["ordered"]), problem.reference


@pytest.mark.parametrize(
    ("query", "reason"),
    [
        (Query(("nothing",), "orders"), "failed"),
        (Query(("count(*)",), "orders", where("quantity > 999")), "empty"),
        (Query(("id",), "orders"), "too_many_rows"),
        (Query(("discount",), "orders", where("id < 20")), "null_in_answer"),
        (Query(("id",), "orders", rank_by="channel", direction="desc", limit=1), "tied"),
        (Query(("count(distinct channel)",), "orders"), "constant"),
        (Query(("count(*)",), "orders", where("quantity > 40", "id > 0")), "idle_condition"),
        (Query(("count(*)",), "orders", where("quantity > 40")), None),
    ],
)
def test_bad_problems_are_rejected(environment, query, reason):
    assert rejection(query, environment.sandbox) == reason


@pytest.mark.parametrize("name", ["chinook/chinook.sqlite", "northwind/northwind.sqlite"])
def test_real_sqlite_databases_give_every_category(name, tmp_path):
    database = take_snapshot(shared_data(name), tmp_path)
    made = synthesize(database, SIZES, LIMITS, seed=0)
    assert {p.category for p in made.problems} == set(CATEGORIES)
    assert not made.rejected["failed"]
    with SqlEnvironment(database, LIMITS) as environment:
        assert all(reward(environment, problem, problem.reference["sql"]) for problem in made.problems)


def test_data_with_nothing_to_ask_is_refused(tmp_path):
    (tmp_path / "t.csv").write_text("a,b\n1,x\n1,x\n")
    with pytest.raises(PracticumError, match="too few"):
        synthesize(take_snapshot(tmp_path, tmp_path / "out"), SIZES, LIMITS, seed=0)
