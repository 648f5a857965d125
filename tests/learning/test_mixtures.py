from collections import Counter
from dataclasses import replace

import pytest

from practicum.learning.order import ProblemOrder
from practicum.learning.rl import informative_groups
from practicum.records import Call, Episode, Origin
from tests.support import problem


def test_environments_come_up_by_weight_whatever_their_sizes_and_each_in_whole_epochs():
    pool = [
        replace(problem(f"{name}{n}"), environment=name)
        for name, size in {"a": 3, "b": 90}.items()
        for n in range(size)
    ]
    order = ProblemOrder(pool, {"a": 3, "b": 1}, seed=0)
    met = [order[place] for place in range(40)]
    assert all(Counter(each.environment for each in met[at : at + 4]) == {"a": 3, "b": 1} for at in range(0, 40, 4))
    assert Counter(each.id for each in met if each.environment == "a") == {"a0": 10, "a1": 10, "a2": 10}
    assert ProblemOrder(pool[::-1], {"a": 3, "b": 1}, seed=0)[37] == met[37]


def test_being_cut_off_does_not_beat_a_wrong_answer_that_has_a_cost():
    call = Call(None, [1], [2], [-1.0], 1, 0, {})
    outcomes = [({"correct": 0.0}, False), ({"correct": 0.0, "retries": -0.25}, True), ({"correct": 1.0}, True)]
    group = [
        Episode("", "p", n, Origin.POLICY, calls=[call], rewards=r, answered=a) for n, (r, a) in enumerate(outcomes)
    ]
    cut, wrong, right = (sample.advantage for sample in informative_groups(group)[0])
    assert cut == wrong < 0 < right


def test_an_environment_pulls_with_its_share_of_groups_whatever_its_rewards_and_lengths():
    def episode(name, number, reward, tokens):
        call = Call(None, [1], [2] * tokens, [-1.0] * tokens, 1, 0, {})
        return Episode(
            "", f"{name}{number}", reward, Origin.POLICY, calls=[call], rewards={"r": reward}, environment=name
        )

    episodes = [episode("short", number, reward, 2) for number in range(3) for reward in (0, 1)]
    episodes += [episode("long", 0, reward, 50) for reward in (100, 900)]
    pull = Counter()
    for sample in (sample for group in informative_groups(episodes) for sample in group):
        pull[len(sample.targets)] += abs(sample.advantage) * len(sample.targets)
    assert pull[2] / pull[50] == pytest.approx(3) and pull.total() == pytest.approx(6 * 2 + 2 * 50)
