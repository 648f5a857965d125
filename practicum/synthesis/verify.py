"""Runs a reference query and says why it would make a bad problem, if it would."""

from itertools import pairwise

from practicum.environments.sql.grading import Rows, same_answer, same_value
from practicum.environments.sql.sandbox import Sandbox
from practicum.synthesis.query import Query

MAX_ANSWER_ROWS = 40


def rejection(query: Query, sandbox: Sandbox) -> str | None:
    ordered = query.limit > 1
    answers: dict[bool, Rows] = {}
    for perturbed in (False, True):
        result = sandbox.run(query.sql, perturbed)
        if result.error:
            return "failed"
        if result.truncated or (len(result.rows) > MAX_ANSWER_ROWS and not perturbed):
            return "too_many_rows"
        if not result.rows or result.rows in ([[0]], [[None]]) or len(result.rows) < query.limit:
            return "empty"
        if not perturbed and any(value is None for row in result.rows for value in row):
            return "null_in_answer"
        if query.rank_by and _tied(query, sandbox, perturbed):
            return "tied"
        answers[perturbed] = result.rows
    if same_answer(answers[False], answers[True], ordered):
        return "constant"  # writing the answer out would score
    for shortcut in query.shortcuts():
        # The perturbed copy goes first: it is the smaller one.
        if all(same_answer(answers[on], sandbox.run(shortcut.sql, on).rows, ordered) for on in (True, False)):
            return "idle_condition"
    return None


def _tied(query: Query, sandbox: Sandbox, perturbed: bool) -> bool:
    values = [value for (value,) in sandbox.run(query.ranking_values().sql, perturbed).rows]
    return not values or None in values[: query.limit] or any(same_value(a, b) for a, b in pairwise(values))
