"""Decides which later problems may join the training split: flywheel variants, a teacher's, and the user's own."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from practicum.environments.sql.environment import SqlEnvironment
from practicum.environments.sql.grading import is_right
from practicum.environments.sql.shorthand import shortened
from practicum.records import ARRIVED, Problem, normal_text

REFUSALS = {
    "held_out": "it is a held-out problem, or has the same answers as one",
    "duplicate": "its question is already a training problem",
    "no_answer": "its query fails, or gives no rows or too many",
}


def admit(newcomers: Sequence[Problem], known: Sequence[Problem], environment: SqlEnvironment) -> dict[str, str]:
    """Why each refused newcomer is refused, by id. A parent must come before its children."""
    held_out = [problem for problem in known if problem.split != "train"]
    barred = {mark for problem in held_out for mark in _marks(problem)}
    taken = {mark for problem in known for mark in _marks(problem)}

    @cache
    def held_out_by_answers() -> dict[tuple, list[Problem]]:
        found = defaultdict(list)
        for problem in held_out:
            found[_answers(problem, environment)].append(problem)
        return found

    def restates(problem: Problem, other: Problem) -> bool:
        """Of two with the same answers. Where those are as plain as a count of one, their parts must agree too."""
        telling = other.reference.get("check", "copies") == "copies"
        return telling or is_right(problem.reference["sql"], other.reference, environment.desk(other))

    def reason_against(problem: Problem) -> str | None:
        if problem.split != "train" or not barred.isdisjoint((*_marks(problem), problem.parent)):
            return "held_out"
        if not taken.isdisjoint(_marks(problem)):
            return "duplicate"
        if problem.database not in environment.desks:
            return "no_answer"
        if not problem.reference["sql"] or problem.category == "empty":
            return None
        if not (answers := _answers(problem, environment)):
            return "no_answer"
        # A person's query has no canonical form. One that answers as a held-out query does is taken to be that query.
        alike = held_out_by_answers().get(answers, []) if problem.category == ARRIVED else []
        return "held_out" if any(restates(problem, other) for other in alike) else None

    refused = {}
    for problem in newcomers:
        if reason := reason_against(problem):
            refused[problem.id] = reason
        if reason == "held_out":
            barred.add(problem.id)
        taken |= set(_marks(problem))
    return refused


def in_house_style(problem: Problem, environment: SqlEnvironment) -> Problem:
    """Gives a person's query the spelling that the agent is shown."""
    if not (sql := problem.reference["sql"]) or "short" in problem.reference:
        return problem
    short = shortened(sql, problem.reference["ordered"], environment.desk(problem))
    return replace(problem, reference=problem.reference | {"short": short})


def _marks(problem: Problem) -> tuple[str, str]:
    return problem.id, f"{problem.database} {normal_text(problem.question)}"


def _answers(problem: Problem, environment: SqlEnvironment) -> tuple:
    """The cells of its results on the data and on the perturbed copy, in no order. Empty if it has no usable answer."""
    if not problem.reference["sql"]:
        return ()
    results = [
        environment.desk(problem).sandbox.run(problem.reference["sql"], perturbed) for perturbed in (False, True)
    ]
    if not results[0].rows or any(result.error or result.truncated for result in results):
        return ()
    return problem.database, *(
        frozenset(Counter(_rounded(cell) for row in result.rows for cell in row).items()) for result in results
    )


def _rounded(cell: object) -> str:
    return f"{cell:.6g}" if isinstance(cell, int | float) else repr(cell)
