import pytest
from hypothesis import given
from hypothesis import strategies as st

from practicum.environments.sql.answers import same_answer
from practicum.errors import EnvironmentFault
from tests.support import DONE, problem

NAN = float("nan")


@pytest.mark.parametrize(
    ("expected", "actual", "ordered", "same"),
    [
        ([[1], [2]], [[2], [1]], False, True),
        ([[1], [2]], [[2], [1]], True, False),
        ([[1], [2]], [[1], [1], [2]], False, False),
        ([[1], [1], [2]], [[1], [2], [2]], False, False),
        ([["a", 1], ["b", 2]], [[2, "b"], [1, "a"]], False, True),
        ([["a", 1], ["b", 2]], [["a", 2], ["b", 1]], False, False),
        ([[1]], [[1, 1]], False, False),
        ([[None]], [[None]], False, True),
        ([[None]], [[0]], False, False),
        ([[None]], [["None"]], False, False),
        ([[NAN], [1.0]], [[1], [NAN]], False, True),
        ([[0.3]], [[0.1 + 0.2]], False, True),
        ([[0.3]], [[0.3001]], False, False),
        ([[0.3, 2], [0.1 + 0.2, 1]], [[0.1 + 0.2, 2], [0.3, 1]], False, True),
        ([[10**9]], [[10**9 + 1]], False, False),
        ([[1]], [["1"]], False, False),
        ([["a"]], [["A"]], False, False),
        ([[1]], [], False, False),
    ],
)
def test_pitfall_25_rows_are_multisets_with_rules_for_null_and_floats(expected, actual, ordered, same):
    assert same_answer(expected, actual, ordered) is same


@given(
    st.lists(st.tuples(*[st.none() | st.integers(-3, 3) | st.floats() | st.text(max_size=1)] * 3), min_size=1),
    st.randoms(),
)
def test_shuffling_rows_and_columns_keeps_an_unordered_answer(rows, rng):
    columns = rng.sample(range(3), 3)
    assert same_answer(rows, [[row[c] for c in columns] for row in rng.sample(rows, len(rows))], ordered=False)


def grade(environment, reference, *queries):
    session = environment.start(problem(reference))
    for query in queries:
        session.call("sql", {"query": query})
    return session.grade(DONE)


def test_an_equivalent_query_scores(environment):
    reference = "select count(*) from orders join products using (product_id) where kind = 'Toy'"
    other = "SELECT sum(1) FROM orders WHERE product_id IN (SELECT product_id FROM products WHERE kind = 'Toy');"
    assert grade(environment, reference, other) == {"correct": 1}


def test_a_constant_or_a_coincidence_does_not_score(environment, desk):
    reference = "select quantity from orders where id = 7"
    ((quantity,),) = desk.run(reference).rows
    coincidence = f"select distinct quantity from orders where quantity = {quantity}"
    assert desk.run(coincidence).rows == [[quantity]]
    assert (
        grade(environment, reference, f"select {quantity}")
        == grade(environment, reference, coincidence)
        == {"correct": 0}
    )


def test_the_answer_is_the_last_query_that_ran(environment):
    reference = "select count(*) from orders"
    assert grade(environment, reference, reference, "oops") == {"correct": 1}
    assert grade(environment, reference, reference, "select 1") == {"correct": 0}
    assert grade(environment, reference, "oops") is None


def test_a_broken_reference_is_a_fault(environment):
    with pytest.raises(EnvironmentFault, match="reference"):
        grade(environment, "select nothing", "select 1")
