"""The Berkeley Function Calling Leaderboard's single-turn cases, graded as its AST checker grades them."""

import json
import re
from pathlib import Path
from typing import Any

from practicum.environments.base import Session, Step
from practicum.environments.functions import described_tool
from practicum.environments.imports import Questions, read_drafts
from practicum.environments.messages import Draft, say, use
from practicum.environments.rows import Row, Unusable, read_rows
from practicum.errors import PracticumError
from practicum.records import Call, Message, Problem

_TYPES = {"dict": "object", "float": "number", "tuple": "array", "any": "string"}
_OPTIONAL = ""  # among an argument's allowed values


def read_cases(file: Path, split: str) -> Questions:
    """The answers lie in the file of the same name under `possible_answer`. In `irrelevance`, no call is right."""
    answers: dict[str, Any] = {}
    if "irrelevance" not in file.name:
        if not (key := file.parent / "possible_answer" / file.name).exists():
            raise PracticumError(f"{file} holds BFCL cases, whose answers should be in {key}.")
        answers = {row["id"]: row["ground_truth"] for _, row in read_rows(key) if isinstance(row, dict)}

    def convert(row: Row) -> Draft:
        if len(row["question"]) != 1 or (answers and row["id"] not in answers):
            raise Unusable("it has several turns, or no answer")
        prompt, expected = row["question"][0], answers.get(row["id"], [])
        tools = [described_tool(f["name"], f["description"], _as_schema(f["parameters"])) for f in row["function"]]
        calls = [use(name, **_example(allowed)) for each in expected for name, allowed in each.items()]
        turn = say("") | {"tool_calls": [call["tool_calls"][0] for call in calls]} if calls else say("No tool fits.")
        return Draft(prompt[-1]["content"], {"prompt": prompt, "tools": tools, "calls": expected}, [turn])

    return read_drafts(file, split, convert)


class CaseSession(Session):
    """Nothing is run: the first reply is the answer."""

    def __init__(self, problem: Problem) -> None:
        self.prompt, self.tools, self._expected = (problem.reference[key] for key in ("prompt", "tools", "calls"))

    def respond(self, call: Call) -> Step:
        return Step(done=True)

    def grade(self, final: Message) -> dict[str, float]:
        made = [call["function"] for call in final.get("tool_calls", [])]
        return {"correct": float(len(made) == len(self._expected) and _paired(made, self._expected))}


def _paired(made: list[dict[str, Any]], expected: list[dict[str, Any]]) -> bool:
    """In any order."""
    left = list(made)
    for name, allowed in (next(iter(each.items())) for each in expected):
        if not (found := [call for call in left if call["name"] == name and _fits(call["arguments"], allowed)]):
            return False
        left.remove(found[0])
    return True


def _fits(arguments: Any, allowed: dict[str, list[Any]]) -> bool:
    if not isinstance(arguments, dict) or not arguments.keys() <= allowed.keys():
        return False
    return all(
        any(_equal(arguments[key], option) for option in options) if key in arguments else _OPTIONAL in options
        for key, options in allowed.items()
    )


def _equal(value: Any, option: Any) -> bool:
    if _holds_options(option):
        return _fits(value, option)
    if isinstance(option, list):
        return isinstance(value, list) and len(value) == len(option) and all(map(_equal, value, option))
    if isinstance(option, str):
        return isinstance(value, str) and _standard(value) == _standard(option)
    return bool(value == option) and isinstance(value, bool) == isinstance(option, bool)


def _standard(text: str) -> str:
    return re.sub(r"[ ,./\-_*^]", "", text).lower().replace("'", '"')


def _holds_options(value: Any) -> bool:
    return isinstance(value, dict) and all(isinstance(each, list) for each in value.values())


def _example(allowed: Any) -> Any:
    if _holds_options(allowed):
        return {key: _example(options[0]) for key, options in allowed.items() if options and _OPTIONAL not in options}
    return [_example(each) for each in allowed] if isinstance(allowed, list) else allowed


def _as_schema(parameters: dict[str, Any]) -> dict[str, Any]:
    def typed(node: dict[str, Any]) -> dict[str, Any]:
        return node | {"type": _TYPES.get(kind, kind)} if isinstance(kind := node.get("type"), str) else node

    return dict(json.loads(json.dumps(parameters), object_hook=typed))
