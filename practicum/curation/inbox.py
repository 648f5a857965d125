"""Reads the questions and agent logs that users leave for the flywheel."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from practicum.environments.sql.engines import connect_duckdb
from practicum.environments.sql.files import SUFFIXES, load_file
from practicum.errors import PracticumError
from practicum.files import size_of
from practicum.hashing import digest
from practicum.records import ARRIVED, QUESTION_CHARACTERS, Problem, normal_text

_MAX_MEGABYTES = 500


@dataclass(frozen=True)
class Arrival:
    place: str  # its file and row
    problem: Problem
    logged_queries: list[str]


@dataclass
class Inbox:
    arrivals: list[Arrival] = field(default_factory=list)
    set_aside: dict[str, str] = field(default_factory=dict)  # place -> reason


class _Unusable(Exception):
    pass


def read_inbox(folder: Path) -> Inbox:
    if size_of(folder) > _MAX_MEGABYTES * 10**6:
        raise PracticumError(
            f"{folder} holds over {_MAX_MEGABYTES} MB. Move out the files that earlier rounds have read."
        )
    inbox = Inbox()
    for file in sorted(file for file in folder.rglob("[!.]*") if file.is_file() and file.suffix != ".dvc"):
        for place, row in _rows(file):
            place = f"{file.relative_to(folder)}, {place}"
            try:
                inbox.arrivals.append(_arrival(place, json.loads(row) if isinstance(row, bytes) else row))
            except _Unusable as reason:
                inbox.set_aside[place] = str(reason)
            except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
                inbox.set_aside[place] = "it is not a JSON object with a question or with OpenAI chat messages"
    return inbox


def _rows(file: Path) -> Iterator[tuple[str, Any]]:
    if file.suffix.lower() == ".jsonl":
        with file.open("rb") as lines:
            yield from ((f"line {number}", line) for number, line in enumerate(lines, 1) if line.strip())
    elif file.suffix.lower() in SUFFIXES:
        with connect_duckdb(":memory:") as connection:
            load_file(connection, "inbox", file)
            table = connection.sql("from inbox").to_arrow_table()
        if not {"question", "messages"} & {name.strip().lower() for name in table.column_names}:
            raise PracticumError(f"{file} has no column named question. Its columns: {', '.join(table.column_names)}.")
        yield from ((f"row {number}", row) for number, row in enumerate(table.to_pylist(), 1))
    else:
        raise PracticumError(f"{file} is not a CSV, TSV, Parquet or JSON Lines file. Convert it, or move it away.")


def _arrival(place: str, row: dict[str, Any]) -> Arrival:
    row = {name.strip().lower(): value for name, value in row.items()}
    messages = row.get("messages") or []
    asked = [row["question"]] if row.get("question") else [m["content"] for m in messages if m["role"] == "user"]
    if len(asked) != 1:
        raise _Unusable(f"it has {len(asked)} questions, and needs exactly one")
    question = " ".join(asked[0].split())
    if not QUESTION_CHARACTERS[0] <= len(question) <= QUESTION_CHARACTERS[1]:
        raise _Unusable("its question is not {} to {} characters long".format(*QUESTION_CHARACTERS))
    queries = [_query(call["function"]) for message in messages for call in message.get("tool_calls") or []]
    sql = (row.get("sql") or (queries[-1] if queries and row.get("correct") is True else "")).strip()
    if not sql:
        raise _Unusable("its answer cannot be verified: it has no `sql`, and is not a log marked `correct`")
    (question + sql + "".join(queries)).encode()  # JSON can spell half a character
    reference = {"sql": sql, "ordered": _asks_for_order(sql)}
    identity = digest(ARRIVED, normal_text(question))
    return Arrival(place, Problem(identity, "sql", question, reference, ARRIVED, "medium", "train"), queries)


def _query(function: dict[str, Any]) -> str:
    arguments = function["arguments"]
    (query,) = (json.loads(arguments) if isinstance(arguments, str) else arguments).values()
    return str(query.strip())


def _asks_for_order(sql: str) -> bool:
    depth = 0
    for token in re.findall(r"'(?:[^']|'')*'|[()]|\border\s+by\b", sql.lower()):
        depth += (token == "(") - (token == ")")
        if not depth and token.startswith("order"):
            return True
    return False
