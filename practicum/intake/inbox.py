"""Reads the questions and agent logs that users leave for the flywheel."""

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from practicum.environments.rows import Row, Unusable, read_rows
from practicum.environments.sql.questions import database_of, problem_in
from practicum.errors import PracticumError
from practicum.files import size_of
from practicum.intake.logs import log_in
from practicum.records import Problem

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


def read_inbox(folder: Path, databases: Collection[str] = ("",)) -> Inbox:
    if size_of(folder) > _MAX_MEGABYTES * 10**6:
        raise PracticumError(
            f"{folder} holds over {_MAX_MEGABYTES} MB. Move out the files that earlier rounds have read."
        )
    inbox = Inbox()
    for file in sorted(file for file in folder.rglob("[!.]*") if file.is_file() and file.suffix != ".dvc"):
        for place, row in read_rows(file):
            place = f"{file.relative_to(folder)}, {place}"
            try:
                inbox.arrivals.append(_arrival(place, row, databases))
            except Unusable as reason:
                inbox.set_aside[place] = str(reason)
    return inbox


def _arrival(place: str, row: Row | Unusable, databases: Collection[str]) -> Arrival:
    if isinstance(row, Unusable):
        raise row
    queries: list[str] = []
    if any(row.get(key) for key in ("messages", "conversations", "traj")):
        log = log_in(row, needs_results=False)  # its queries are run again
        asked = [message["content"] for message in log.messages if message["role"] == "user"]
        if len(asked) != 1:
            raise Unusable(f"it has {len(asked)} questions, and needs exactly one")
        calls = [call["function"]["arguments"] for message in log.messages for call in message.get("tool_calls", [])]
        if any(len(arguments) != 1 for arguments in calls):
            raise Unusable("a tool call has something other than one query")
        queries = [str(query).strip() for arguments in calls for query in arguments.values()]
        row = {"question": asked[0], "gold": queries[-1] if queries and log.correct else ""} | row
    database = "" if "" in databases else database_of(row, {name.lower(): name for name in databases})
    if not (problem := problem_in(row, "train", database)).reference["sql"]:
        raise Unusable("its answer cannot be verified: it has no `sql`, and is not a log marked `correct`")
    return Arrival(place, problem, queries)
