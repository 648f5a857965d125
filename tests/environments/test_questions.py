import json
from pathlib import Path

import pytest

from practicum.environments.sql.questions import read_questions, set_aside_failing
from practicum.errors import PracticumError
from tests.support import DONE, shared_data

COUNT = "select count(*) from orders"


def read(tmp_path, name, text, databases=("",)):
    (tmp_path / name).write_bytes(text.encode())
    return read_questions(tmp_path / name, "questions", databases, Path("data/shop.sqlite"))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("q.csv", f"\ufeffOur questions\r\n\r\nQuestion;Gold SQL\r\nHow many orders?;{COUNT}\r\n;\r\n"),
        ("q.jsonl", json.dumps({"question": " How many  orders?", "sql": f"{COUNT};"})),
        ("q.json", json.dumps([{"db_id": "any", "question": "How many orders?", "query": COUNT, "sql": {"from": 1}}])),
        ("q.json", json.dumps([{"question": "How many", "evidence": "orders?", "SQL": COUNT}], indent=1)),
        ("q.json", json.dumps({"questions": [{"question": "How many orders?", "sql": COUNT}]})),
    ],
)
def test_each_layout_gives_the_same_question(tmp_path, name, text):
    (found,) = read(tmp_path, name, text).problems.values()
    assert (found.question, found.reference["sql"], found.split) == ("How many orders?", COUNT, "questions")


@pytest.mark.parametrize(
    ("answer", "query", "right"),
    [
        ("300", COUNT, True),
        (301, COUNT, False),
        ("3,000", "select count(*) * 10 from orders", True),
        ("0.67", "select 2 / 3", True),
        ("1", "select 2 / 3", False),
        ("Web | phone|SHOP", "select distinct channel from orders", True),
        (["web", "phone"], "select distinct channel from orders", False),
        ([["R0", "Region A"]], "select name, code from regions where code = 'R0'", True),
        ("Unanswerable", COUNT, False),
    ],
)
def test_an_expected_answer_is_compared_as_a_person_typed_it(tmp_path, environment, answer, query, right):
    (found,) = read(tmp_path, "q.jsonl", json.dumps({"question": "What is it?", "answer": answer})).problems.values()
    session = environment.start(found)
    session.call("sql", {"query": query})
    assert session.grade(DONE) == {"correct": right}


def test_a_bad_row_is_set_aside_with_its_place_and_reason(tmp_path, environment, capsys):
    rows = [{"sql": COUNT}, {"sql": "select secret from orders"}, {}, {"sql": COUNT, "db_id": "zoo"}]
    lines = [json.dumps({"question": "How many?", "db_id": "Shop"} | row) for row in rows]
    found = read(tmp_path, "q.jsonl", "\n".join([*lines, "{oops"]))
    set_aside_failing(found, environment.desks, Path("q.jsonl"))
    assert list(found.problems) == ["line 1"] and len(found.set_aside) == 4
    said = capsys.readouterr().err
    assert "line 2: its SQL does not run" in said and "line 5: it is not JSON" in said and "secret" not in said
    with pytest.raises(PracticumError, match=r"no usable question \(row 1: it has no question"):
        read(tmp_path, "q.csv", "ask,sql\nWhy not?,select 1\n")


def test_spider_and_wikitablequestions_read_whole():
    names = [folder.name for folder in shared_data("spider/database").iterdir()]
    assert len(read_questions(shared_data("spider/dev.json"), "questions", names, Path()).problems) == 458
    file = shared_data("wikitablequestions/data/pristine-unseen-tables.tsv")
    assert len(read_questions(file, "questions", [""], Path()).problems) == 1205
