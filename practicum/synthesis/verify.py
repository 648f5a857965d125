"""Runs a drafted query. It gives the problem's reference, or the reason why it would make a bad problem."""

from itertools import pairwise
from typing import Any

from practicum.environments.sql.answers import same_answer, same_value
from practicum.environments.sql.desk import Desk
from practicum.synthesis.query import Query


def verify(query: Query, desk: Desk) -> dict[str, Any] | str:
    if query.expects == "abstention":
        return {"sql": None}
    results = {}
    for perturbed in (True, False):  # the copy goes first: it is the smaller one
        results[perturbed] = result = desk.run(query.sql, perturbed)
        if result.error or result.truncated:
            return "failed" if result.error else "too_many_rows"
    answer, copy = results[False], results[True]
    if query.expects == "nothing":
        if not answer.found_nothing:
            return "not_empty"
    elif answer.found_nothing or len(answer.rows) < query.limit:
        return "empty"
    elif (query.group or query.limit) and any(value is None for row in answer.rows for value in row):
        return "null_in_answer"
    elif query.rank_by and _tied(query, desk, False):
        return "tied"
    elif any(_same(query, shortcut, desk) for shortcut in query.shortcuts()):
        return "idle_condition"
    telling = not (copy.found_nothing or same_answer(answer.rows, copy.rows, query.ordered))
    check = "copies" if telling and not (query.rank_by and _tied(query, desk, True)) else "parts"
    return {"sql": desk.full_query(query.sql), "short": query.sql, "ordered": query.ordered, "check": check}


def _same(query: Query, shortcut: Query, desk: Desk) -> bool:
    return all(
        same_answer(desk.run(query.sql, on).rows, desk.run(shortcut.sql, on).rows, query.ordered)
        for on in (True, False)
    )


def _tied(query: Query, desk: Desk, perturbed: bool) -> bool:
    """Rows that rank equally could come in either order, which matters unless they also look the same."""
    rows = desk.run(query.with_ranking_value().sql, perturbed).rows
    if not rows or (query.limit and None in [row[-1] for row in rows[: query.limit]]):
        return True
    return any(same_value(a[-1], b[-1]) and (a != b or query.limit) for a, b in pairwise(rows))
