import re
from collections import Counter
from dataclasses import replace

import duckdb
import pytest

from practicum.environments.sql.answers import same_answer
from practicum.environments.sql.environment import SqlEnvironment
from practicum.environments.sql.schema import literal
from practicum.environments.sql.snapshot import take_snapshot
from practicum.errors import PracticumError
from practicum.settings import Synthesize
from practicum.synthesis.generate import Drafted, synthesize
from practicum.synthesis.naming import column_wordings
from practicum.synthesis.query import Condition, Query
from practicum.synthesis.questions import CATEGORIES
from practicum.synthesis.verify import verify
from tests.support import DONE, NOVEL, shared_data

SIZES = Synthesize(train=320, validation=26, test=65)


@pytest.fixture(scope="module")
def problems(database):
    return synthesize(database.original.parent, SIZES, NOVEL, seed=0).problems


@pytest.fixture(scope="module")
def answerable(problems):
    return [problem for problem in problems if problem.reference["sql"]]


def where(*conditions):
    return tuple(Condition("compares", sql, "") for sql in conditions)


def reward(environment, problem, query):
    session = environment.start(problem)
    session.call("sql", {"query": query})
    return (session.grade(DONE) or {"correct": 0})["correct"]


def test_every_split_is_full_and_spans_the_categories(problems):
    assert Counter(p.split for p in problems) == {"train": 320, "validation": 26, "test": 65}
    for split in ("train", "validation", "test"):
        assert {p.category for p in problems if p.split == split} == set(CATEGORIES)
    assert {p.difficulty for p in problems} == {"easy", "medium", "hard"}
    assert len({p.question for p in problems}) == len(problems)
    assert not [p.question for p in problems if re.search(r"[][|{}]|  ", p.question)]


def test_a_seed_repeats_and_another_seed_moves_no_query_between_splits(database, problems, answerable):
    assert synthesize(database.original.parent, SIZES, NOVEL, seed=0).problems == problems
    splits = {p.reference["sql"]: p.split for p in answerable}
    others = synthesize(database.original.parent, SIZES, NOVEL, seed=1).problems
    common = [p for p in others if p.reference["sql"] in splits]
    assert 0 < len(common) < len(others) / 2
    assert all(splits[p.reference["sql"]] == p.split for p in common + answerable)
    novel = {p.composition for p in problems if p.novel}
    assert sum(p.novel and p.split == "test" for p in problems) == 13
    assert not novel & {p.composition for p in problems + others if not p.novel}


def test_the_order_of_conditions_does_not_make_a_new_query():
    query = Query(("count(*)",), "orders", where("quantity > 3", "id < 9"))
    first, swapped = (Drafted("", "count", "?", each) for each in (query, replace(query, where=query.where[::-1])))
    assert first.query.sql != swapped.query.sql
    assert (first.id, first.part) == (swapped.id, swapped.part)


def test_each_reference_scores_in_both_spellings_and_its_answer_written_out_does_not(environment, desk, answerable):
    for problem in answerable:
        rows = desk.run(problem.reference["sql"]).rows
        values = ", ".join(f"({', '.join('null' if v is None else literal(v) for v in row)})" for row in rows)
        constants = (
            [f"values {values}", f"select * from (values {values})"] if rows else ["select id from orders limit 0"]
        )
        queries = [problem.reference["sql"], problem.reference["short"], *constants]
        assert [reward(environment, problem, query) for query in queries] == [1, 1, *[0] * len(constants)], problem


def test_pitfall_25_no_answer_is_empty_unasked_or_depends_on_the_order_of_table_rows(shop, desk, answerable):
    with duckdb.connect() as shuffled:
        for file in shop.iterdir():
            shuffled.execute(f"create table {file.stem} as from read_csv('{file}') t order by hash(t)")
        for problem in answerable:
            answer = desk.run(problem.reference["sql"])
            rows = shuffled.execute(problem.reference["sql"]).fetchall()
            rows = [[value.isoformat() if hasattr(value, "isoformat") else value for value in row] for row in rows]
            assert answer.found_nothing == (problem.category == "empty")
            assert same_answer(answer.rows, rows, problem.reference["ordered"]), problem.reference


def test_questions_depart_from_the_names_and_values_as_they_are_stored(answerable):
    questions = " ".join(problem.question for problem in answerable)
    assert re.search("clients|buyers", questions) and re.search("oldest|youngest|older|younger", questions)
    values = [(v, p.question) for p in answerable for v in re.findall(r"= '([^']+)'", p.reference["sql"])]
    assert [v for v, question in values if v not in question and v.lower() in question.lower()]
    assert [v for v, question in values if v.lower() not in question.lower()]
    assert {"first name", "given name"} <= column_wordings("Fname", "Student", set(), "").keys()
    assert "birth date" in column_wordings("cust_dob", "customers", set(), "")


def test_no_total_counts_a_row_twice(desk, answerable):
    totals = [p for p in answerable if p.category == "double_counting"]
    assert totals and all(" in (select" in p.reference["sql"] for p in totals)


@pytest.mark.parametrize(
    ("query", "outcome"),
    [
        (Query(("nothing",), "orders"), "failed"),
        (Query(("count(*)",), "orders", where("quantity > 999")), "empty"),
        (Query(("count(*)",), "orders", where("quantity > 9"), expects="nothing"), "not_empty"),
        (Query(("a.id",), "orders a, orders b"), "too_many_rows"),
        (Query(("discount", "count(*)"), "orders", group="discount"), "null_in_answer"),
        (Query(("id",), "orders", rank_by="channel", direction="desc", limit=1), "tied"),
        (Query(("id",), "orders", rank_by="channel", direction="desc"), "tied"),
        (Query(("count(*)",), "orders", where("quantity > 40", "id > 0")), "idle_condition"),
        (Query(("count(distinct channel)",), "orders"), "parts"),
        (Query(("count(*)",), "orders", where("quantity > 40")), "copies"),
    ],
)
def test_bad_problems_are_rejected_and_the_rest_get_a_check_that_tells(desk, query, outcome):
    found = verify(query, desk)
    assert (found if isinstance(found, str) else found["check"]) == outcome


@pytest.mark.parametrize("name", ["chinook/chinook.sqlite", "northwind/northwind.sqlite"])
def test_real_sqlite_databases_give_every_category(name, tmp_path):
    take_snapshot(shared_data(name), tmp_path)
    made = synthesize(tmp_path, SIZES.model_copy(update={"train": 120, "test": 26}), NOVEL, seed=0)
    assert {p.category for p in made.problems} == set(CATEGORIES)
    assert not made.rejected["failed"]
    with SqlEnvironment(tmp_path, NOVEL) as environment:
        assert all(reward(environment, p, p.reference["short"]) for p in made.problems if p.reference["sql"])


def test_data_with_nothing_to_ask_is_refused(tmp_path):
    (tmp_path / "t.csv").write_text("a,b\n1,x\n")
    take_snapshot(tmp_path, tmp_path / "out")
    with pytest.raises(PracticumError, match="too few"):
        synthesize(tmp_path / "out", SIZES, NOVEL, seed=0)
