import pytest

from practicum import settings
from practicum.records import ARRIVED
from practicum.synthesis.admission import admit
from practicum.synthesis.generate import synthesize
from practicum.synthesis.variants import variants_of
from tests.support import NOVEL, problem


@pytest.fixture(scope="module")
def known(database):
    database = database.original.parent
    return synthesize(database, settings.Synthesize(train=26, validation=26, test=52), NOVEL, 0).problems


def test_variants_are_new_verified_training_problems_like_their_parents(known, database, environment):
    failed = {problem.id: problem for problem in known if problem.split == "train"}
    made = variants_of(list(failed.values()), 2, known, environment, 0)
    assert len(made) > 40 and admit(made, known, environment) == {}
    assert all(child.category == failed[child.parent].category and child.split == "train" for child in made)
    assert sum(child.composition == failed[child.parent].composition for child in made) > len(made) / 3
    assert made == variants_of(list(failed.values()), 2, known, environment, 0)
    other_seed = synthesize(
        database.original.parent,
        settings.Synthesize(train=1, validation=99, test=99),
        NOVEL,
        1,
    )
    assert not {child.id for child in made} & {other.id for other in other_seed.problems if other.split != "train"}


def test_nothing_descends_from_a_held_out_problem(known, database, environment):
    held_out = next(problem for problem in known if problem.split == "test" and problem.category == "filter")
    with pytest.raises(ValueError, match="held-out"):
        variants_of([held_out], 1, known, environment, 0)
    respelt = f"SELECT * FROM ({held_out.reference['sql']}) AS t"
    newcomers = [
        problem("select 1", id="worded", question=f" {held_out.question.upper()}"),
        problem(respelt, id="respelt", question="Another wording?", category=ARRIVED),
        problem("select 2", id="child", question="A child?", parent="respelt"),
        problem("select 3", id="grandchild", question="A grandchild?", parent="child"),
        problem("select max(id) + 0.5 from orders", id="fine", question="A new one?", category=ARRIVED),
        problem("select 4", id="twice", question="a new one"),
        problem("select nothing", id="broken", question="A broken one?"),
    ]
    refused = dict.fromkeys(["worded", "respelt", "child", "grandchild"], "held_out")
    assert admit(newcomers, known, environment) == refused | {"twice": "duplicate", "broken": "no_answer"}


def test_a_held_out_query_in_other_words_is_refused_however_plain_its_answer(known, environment):
    held_out = [each for each in known if each.split != "train" and each.reference["sql"]]
    assert any(each.reference["check"] == "parts" for each in held_out)
    newcomers = [
        problem(f"select * from ({each.reference['sql']})", question=f"Wording {at}?", category=ARRIVED)
        for at, each in enumerate(held_out)
    ]
    assert len(admit(newcomers, known, environment)) == len(newcomers)
