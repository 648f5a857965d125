import json

import pytest

from practicum.errors import PracticumError
from practicum.intake.inbox import read_inbox

ROWS = [
    ("How many orders?", "select count(*) from orders"),
    ("Größte Preise?", "select price from products order by 1"),
]
CSV = "question,sql\n" + "".join(f"{question},{sql}\n" for question, sql in ROWS)
JSONL = "".join(json.dumps({"question": q, "sql": sql}, ensure_ascii=False) + "\n" for q, sql in ROWS)


def read(folder, name, text):
    (folder / name).write_bytes(text.encode())
    return read_inbox(folder)


def log(*queries, **fields):
    calls = [{"function": {"name": "run", "arguments": json.dumps({"q": query})}} for query in queries]
    turns = [{"role": "assistant", "content": None, "tool_calls": [call]} for call in calls]
    return json.dumps({"messages": [{"role": "user", "content": "How many orders?"}, *turns]} | fields)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", CSV),
        ("a.CSV", "\ufeff" + CSV.replace("\n", "\r\n").replace("question,sql", "Question, SQL")),
        ("a.csv", "Questions from support\n\n" + CSV.replace(",", ";") + ";\n"),
        ("a.tsv", CSV.replace(",", "\t")),
        ("a.jsonl", JSONL),
        ("a.jsonl", "\ufeff" + JSONL.replace("\n", "\r\n\r\n").replace('"sql"', '"SQL"')),
    ],
)
def test_questions_read_the_same_however_they_were_saved(tmp_path, name, text):
    inbox = read(tmp_path, name, text)
    problems = [arrival.problem for arrival in inbox.arrivals]
    assert [(problem.question, problem.reference["sql"]) for problem in problems] == ROWS and not inbox.set_aside
    assert [problem.reference["ordered"] for problem in problems] == [False, True]


def test_a_log_needs_a_reference_or_a_mark_and_a_bad_row_costs_only_itself(tmp_path):
    lines = [log("oops", "select 1", correct=True), log("select 2", sql="select 3"), log("select 4"), "{", "[1]"]
    inbox = read(tmp_path, "logs.jsonl", "\n".join([*lines, log("select 5", correct=False), '{"question": "Hi"}']))
    found = [(arrival.problem.reference["sql"], arrival.logged_queries) for arrival in inbox.arrivals]
    assert found == [("select 1", ["oops", "select 1"]), ("select 3", ["select 2"])]
    assert list(inbox.set_aside) == [f"logs.jsonl, line {number}" for number in range(3, 8)]
    assert "cannot be verified" in inbox.set_aside["logs.jsonl, line 3"]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [("a.csv", "question,sql\nWhy?\n", "line 2 has 1 cells"), ("a.docx", "", "is not a CSV")],
)
def test_a_file_that_cannot_be_used_is_named(tmp_path, name, text, message):
    with pytest.raises(PracticumError, match=message):
        read(tmp_path, name, text)


def test_a_missing_inbox_is_empty(tmp_path):
    assert not read_inbox(tmp_path / "absent").arrivals
