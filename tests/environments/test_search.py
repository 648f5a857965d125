import json
import random
from pathlib import Path

import pytest

from practicum.environments.answers import plain_words, same_words
from practicum.environments.messages import Draft, say, use
from practicum.environments.search.documents import Document, read_documents
from practicum.environments.search.facts import Facts
from practicum.errors import PracticumError
from tests.kinds import Made, shown, write_documents, write_rows
from tests.support import shared_data

ASKED = Draft("Who?", {"answer": "Beb Rook"}).problem("p", "train", "search")


def walks(*texts):
    facts = Facts([Document(text.partition(" is ")[0], [text]) for text in texts])
    return {(walk.question, walk.answer) for seed in range(400) if (walk := facts.walk(random.Random(seed)))}


def test_a_clue_is_blurred_only_while_one_document_fits():
    found = walks(
        *(f"{name} is a firm, founded in {year}." for name, year in {"Ax": 1991, "Bo": 1994, "Cy": 2003}.items())
    )
    assert {answer for _, answer in found} == {"Cy", "2003"}
    assert all("firm of the 2000s" in question for question, _ in found)


def test_a_hop_is_told_apart_from_the_pages_other_mentions():
    people = ["Ax Bo is an Irish poet.", "Cy Do is a Thai poet.", "Ed Fa is an Irish poet.", "Gi Ho is a judge."]
    found = walks("Zed is a town. Ax Bo, Cy Do and Gi Ho lived there.", *people)
    hops = {(question.rpartition(" the page on")[0], answer) for question, answer in found if " page on" in question}
    for kind, name in {"Irish poet": "Ax Bo", "Thai poet": "Cy Do", "the judge": "Gi Ho"}.items():
        assert {answer for question, answer in hops if kind in question} == {name}
    assert not any("the poet" in question for question, _ in found)


def test_documents_that_describe_nothing_still_give_questions():
    found = walks("Backups is run nightly by cron. Then ask Payroll first.", "Payroll is paid monthly through Ledger.")
    assert any("page on" in question and answer == "Payroll" for question, answer in found)


def test_the_tools_find_and_page_through_documents(here):
    write_documents(Path("data"))
    Path("data/long.txt").write_text("A zebra walks on. " * 30 + "The quagga stops.")
    with Made({"search": {"kind": "search", "results": 2}}).open() as environment:
        calls = [
            ("search", "QUAGGA?"),
            ("read", "long #2"),
            ("read", "beb rook"),
            ("read", "Bebb Rook"),
            ("search", "the"),
        ]
        texts, rewards = shown(
            environment, ASKED, *(use(name, text=text) for name, text in calls), say("the beb rook.")
        )
        assert shown(environment, ASKED, use("read", text="long"))[0][0].endswith("(More: long #2)")
    assert (
        texts[0] == "long #2: The quagga stops." and texts[1].endswith("stops.") and texts[2].startswith("Beb Rook (")
    )
    assert texts[3].startswith("Error: no such page. Near: ") and texts[4] == "Nothing was found."
    assert rewards == {"correct": 1}


def test_files_as_people_save_them_give_the_same_documents(tmp_path):
    forms = {
        "a.MD": "\ufeff# Café Noir\r\n\r\nIt is a bar.\r\nIt is small.\r\n",
        "Café_Noir.txt": "It is a bar.  It is small.",
        "b.csv": "Title;Text\n\nCafé Noir;It is a bar. It is small.\n",
        "c.json": json.dumps([{"context": [["Café Noir", ["It is a bar.", " It is small."]]]}]),
    }
    for name, text in forms.items():
        (tmp_path / name).write_text(text, newline="")
        assert read_documents(tmp_path / name, 400) == [Document("Café Noir", ["It is a bar. It is small."])]
    (tmp_path / "d.md").write_text("# café noir\nAnother.")
    assert [document.title for document in read_documents(tmp_path, 400)] == ["Café Noir", "café noir (2)"]
    (tmp_path / "e.txt").write_bytes("Café".encode("cp1252"))
    with pytest.raises(PracticumError, match=r"e\.txt: it is not UTF-8"):
        read_documents(tmp_path, 400)


def test_answers_are_compared_as_words():
    assert same_words("The Beatles", "beatles.") and same_words(["1,200", "x"], "1200") and same_words("Zoë", "Zoe")
    assert not any(same_words(*pair) for pair in [("1.5", "15"), ("-3", "3"), ("A", "The"), ("Paris", "Paris or Rome")])


def test_hotpotqa_gives_documents_hidden_answers_and_its_own_questions(here):
    rows = [json.loads(line) for line in shared_data("hotpotqa/hotpotqa_500.jsonl").read_text().splitlines()[:120]]
    write_rows("rows.jsonl", rows)
    problems = Made({"search": {"kind": "search"}}, 150, path="rows.jsonl", train_questions="rows.jsonl").problems()
    own, made = ([p for p in problems if (p.category == "arrived") == wanted] for wanted in (True, False))
    assert len(own) == 120 and all(len(problem.reference["solution"]) == 4 for problem in own)
    assert len(made) == 155 and not any(plain_words(p.reference["answer"]) in plain_words(p.question) for p in made)
    titles = [
        {p.reference.get("title") for p in made if (p.split == "train") == wanted} - {None} for wanted in (True, False)
    ]
    assert not titles[0] & titles[1]
