"""The user's own questions, each with its SQL or its expected answer."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from practicum.environments.sql.completion import parse
from practicum.environments.sql.environment import SqlEnvironment
from practicum.errors import PracticumError
from practicum.hashing import digest
from practicum.intake.rows import Row, Unusable, read_rows
from practicum.progress import say
from practicum.records import ARRIVED, DIFFICULTIES, QUESTION_CHARACTERS, Problem, normal_text

_QUESTION_KEYS = ("question", "questions", "utterance", "prompt", "text")
_SQL_KEYS = ("sql", "query", "gold_sql", "sql_query", "gold")
_ANSWER_KEYS = ("answer", "answers", "expected", "expected_answer", "targetvalue")
_DATABASE_KEYS = ("db_id", "database", "db")
_DIFFICULTIES = {"simple": "easy", "challenging": "hard"} | {name: name for name in DIFFICULTIES}


@dataclass
class Questions:
    problems: dict[str, Problem] = field(default_factory=dict)  # by place in the file
    set_aside: dict[str, str] = field(default_factory=dict)  # place -> reason

    def announce(self, file: Path) -> None:
        for reason, count in Counter(self.set_aside.values()).items():
            places = [place for place, own in self.set_aside.items() if own == reason]
            say(f"{file}: set aside {', '.join(places[:3])}{f' and {count - 3} more' * (count > 3)}: {reason}.")


def read_questions(file: Path, split: str, databases: Collection[str], source: Path) -> Questions:
    """`source` is the project's data, whose name a lone database goes by."""
    found, rows = Questions(), list(read_rows(file))
    named = {_text(row, _DATABASE_KEYS).lower() for _, row in rows if isinstance(row, dict)}
    names = {name.lower(): name for name in databases}
    if "" in databases:
        names |= dict.fromkeys(named if len(named) == 1 else [source.stem.lower()], "")
    for place, row in rows:
        try:
            if isinstance(row, Unusable):
                raise row
            found.problems[place] = problem_in(row, split, database_of(row, names), place)
        except Unusable as reason:
            found.set_aside[place] = str(reason)
    if not found.problems:
        first = next((f"{place}: {reason}" for place, reason in found.set_aside.items()), "it has no rows")
        raise PracticumError(f"{file} has no usable question ({first}). Each needs `question`, and `sql` or `answer`.")
    return found


def database_of(row: Row, names: Mapping[str, str]) -> str:
    """`names` are by their spelling in lower case."""
    if (name := _text(row, _DATABASE_KEYS).lower()) not in names:
        raise Unusable("it is about a database that the project lacks" if name else "it has no db_id")
    return names[name]


def problem_in(row: Row, split: str, database: str = "", place: str = "") -> Problem:
    question = " ".join(f"{_text(row, _QUESTION_KEYS)} {_text(row, ('evidence',))}".split())
    if not QUESTION_CHARACTERS[0] <= len(question) <= QUESTION_CHARACTERS[1]:
        raise Unusable("it has no question of {} to {} characters".format(*QUESTION_CHARACTERS))
    reference: dict[str, Any] = {"sql": None}
    answer = next((row[key] for key in _ANSWER_KEYS if row.get(key) not in (None, "")), None)
    if sql := _text(row, _SQL_KEYS).rstrip("; \n"):
        tree = parse(sql, "sqlite") or parse(sql, "duckdb")
        reference = {"sql": sql, "ordered": bool(tree and tree.args.get("order"))}
    elif answer is None:
        raise Unusable("its answer cannot be verified: it has neither `sql` nor `answer`")
    elif str(answer).strip().lower() != "unanswerable":
        reference["answer"] = _cells(answer)
    if any("\ud800" <= character <= "\udfff" for character in question + sql):  # JSON can spell half a character
        raise Unusable("it holds a broken character")
    # Whatever is trained on must also hold on the perturbed copy, where there is SQL to run there.
    reference["check"] = "copies" if split == "train" and sql else "result"
    identity = digest(ARRIVED, database, normal_text(question), "" if split == "train" else place)
    difficulty = _DIFFICULTIES.get(_text(row, ("difficulty",)).lower(), "medium")
    return Problem(identity, "sql", question, reference, ARRIVED, difficulty, split, database=database)


def set_aside_failing(found: Questions, environment: SqlEnvironment, file: Path) -> None:
    """Also announces all that is set aside. The engine's message is left out, as it could name an excluded column."""
    for place, problem in list(found.problems.items()):
        if sql := problem.reference["sql"]:
            result = environment.desk(problem).sandbox.run(sql)
            if result.error or result.truncated:
                cause = "does not run on the data" if result.error else "gives over environment.max_rows rows"
                found.set_aside[place] = f"its SQL {cause}"
                del found.problems[place]
    found.announce(file)
    if not found.problems:
        raise PracticumError(f"No question in {file} has SQL that runs on the data.")


def _text(row: Row, keys: tuple[str, ...]) -> str:
    """Spider's `sql` is a parse tree, beside the text in `query`."""
    return next((row[key].strip() for key in keys if isinstance(row.get(key), str) and row[key].strip()), "")


def _cells(answer: object) -> list[str]:
    if isinstance(answer, list):
        return [cell for part in answer for cell in (_cells(part) if isinstance(part, list) else [_cell(part)])]
    return [part.strip() for part in _cell(answer).split("|")]


def _cell(value: object) -> str:
    return "null" if value is None else str(value).strip()
