from collections import Counter
from pathlib import Path

import pytest

from practicum.environments.base import play
from practicum.environments.messages import say
from practicum.errors import EnvironmentFault, PracticumError
from practicum.records import total_reward
from tests.kinds import Made, write_rows, write_verl

REWARDS = """
def compute_score(data_source, solution_str, ground_truth, extra_info=None):
    assert data_source == "sums" and str(extra_info["index"]) == ground_truth
    return {"score": 1.0 if solution_str == ground_truth else 0.1 / len(solution_str)}

def accuracy(completions, Target, **kwargs):
    return [float(each[0]["content"] == target) for each, target in zip(completions, Target)]

async def brevity(prompts, completions):
    assert prompts[0][0]["role"] == "user"
    return [None if len(completions[0][0]["content"]) > 9 else 1.0]
"""


def test_verls_layout_keeps_its_splits_and_its_reward_function(here):
    write_verl(Path("data"))
    Path("rewards.py").write_text(REWARDS)
    made = Made({"sums": {"kind": "dataset", "rewards": ["rewards.py:compute_score"]}})
    problems = made.problems()
    assert Counter(problem.split for problem in problems) == {"train": 58, "validation": 2, "test": 6}
    assert all((p.split == "test") == (int(p.reference["answer"]) >= 200) and p.category == "sums" for p in problems)
    with made.open() as environment:
        rewards = [play(environment, problems[0], [say(text)])[1] for text in (problems[0].reference["answer"], "no")]
        assert [(each["correct"], total_reward(each)) for each in rewards] == [(1, 1), (0, 0.05)]
        with pytest.raises(EnvironmentFault, match=r"ZeroDivisionError.*rewards\.py, line 4"):
            play(environment, problems[0], [say("")])


def test_trls_layout_gives_its_columns_to_weighted_functions_and_its_completions_to_sft(here):
    Path("data").mkdir()
    Path("rewards.py").write_text(REWARDS)
    for name, numbers in {"train-00000-of-00001": range(9), "Validation": range(8, 11), "test": range(20, 23)}.items():
        rows = [{"prompt": [{"role": "user", "content": f"Say {n}."}], "Target": f"{n}"} for n in numbers]
        write_rows(f"data/{name}.jsonl", [row | {"completion": row["Target"]} for row in rows])
    entry = {"kind": "dataset", "rewards": ["rewards.py:accuracy", "rewards.py:brevity"], "weights": [2, 0.5]}
    problems = (made := Made({"say": entry})).problems()
    assert Counter(problem.split for problem in problems) == {"train": 8, "validation": 3, "test": 3}
    with made.open() as environment:
        assert play(environment, problems[0], environment.demonstrate(problems[0], None))[1] == {
            "accuracy": 2,
            "brevity": 0.5,
            "correct": 1,
            "total": 2.5,
        }
        assert play(environment, problems[0], [say("Far too long")])[1] == {"accuracy": 0, "correct": 0, "total": 0}


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"kind": "datset"}, "Name a Python file, or one of: sql, python"),
        (
            {"kind": "dataset", "reward": []},
            "environments.a.reward is not a setting: did you mean environments.a.rewards",
        ),
        ({"kind": "dataset", "wieght": 1}, r"did you mean environments\.a\.weight\?"),
        ({"kind": "dataset", "rewards": ["absent.py:f"]}, "absent.py is not a file in the project"),
        ({"kind": "dataset", "rewards": ["broken.py:f"]}, r"ZeroDivisionError.*broken\.py, line 2"),
        ({"kind": "dataset", "rewards": ["rewards.py"]}, "Name the reward function too"),
        ({"kind": "rewards.py"}, "must hold one subclass of Environment"),
        ({"kind": "json.py"}, "has the name of an installed module"),
        ({"kind": "search", "data": "absent"}, "environments.a.data is absent, which does not exist"),
    ],
)
def test_a_bad_entry_is_named(here, entry, message):
    write_verl(Path("data"))
    for name, text in {"rewards": REWARDS, "broken": "\n1 / 0", "json": ""}.items():
        Path(f"{name}.py").write_text(text)
    with pytest.raises(PracticumError, match=message):
        Made({"a": entry}).problems()
