import json
import re

import numpy as np
import pytest
from scipy.stats import binomtest

from practicum.evaluation.report import Report
from practicum.evaluation.scores import Evaluation, compare
from practicum.evaluation.statistics import paired_difference, pass_at_k, proportion
from practicum.records import Call, Episode, Origin, Status
from tests.support import problem, says

HOSTILE = "<script>alert(1)</script>"
PROBLEMS = {
    f"{split}{i}": problem(id=f"{split}{i}", split=split, question=HOSTILE, category="ab"[i % 2])
    for split in ("validation", "test")
    for i in range(4)
}


def episode(problem_id, mark):
    call = Call(None, [1], [2, 3], [], 0, 0, says(HOSTILE))
    if mark == "!":
        return Episode("e", problem_id, 0, Origin.POLICY, calls=[call], status=Status.GRADER_FAULT, fault="broken")
    return Episode(
        "e", problem_id, 0, Origin.POLICY, calls=[call], status=Status.FINISHED, rewards={"correct": int(mark)}
    )


def evaluation(validation, test, sampled=()):
    greedy = [episode(name, mark) for name, mark in zip(PROBLEMS, validation + test, strict=True)]
    return Evaluation(
        PROBLEMS, greedy, [episode(f"test{i}", mark) for i, marks in enumerate(sampled) for mark in marks]
    )


@pytest.mark.parametrize("successes", [0, 7, 30])
def test_the_interval_is_wilsons(successes):
    assert proportion(successes, 30)[1:] == pytest.approx(
        tuple(binomtest(successes, 30).proportion_ci(method="wilson"))
    )


def test_the_paired_interval_covers_the_truth_95_times_in_100():
    trials = np.random.default_rng(0).choice([1, -1, 0], size=(2000, 300), p=[0.10, 0.04, 0.86])
    intervals = [
        paired_difference((trial == 1).astype(int).tolist(), (trial == -1).astype(int).tolist()) for trial in trials
    ]
    assert np.mean([low <= 0.06 <= high for _, low, high in intervals]) == pytest.approx(0.95, abs=0.015)
    assert paired_difference([1, 1], [0, 0]).low < 0  # two wins prove nothing


def test_pass_at_k():
    assert pass_at_k(4, 1, 2) == 0.5
    with pytest.raises(ValueError, match="at least 5"):
        pass_at_k(4, 1, 5)
    scores = evaluation("0000", "0000", ["1000", "1111", "11!1"]).scores()["test"]["pass_at_k"]
    assert {k: (entry["n"], entry["value"]) for k, entry in scores.items()} == {
        "1": (2, 0.625),
        "2": (2, 0.75),
        "4": (2, 1),
    }


def test_final_is_chosen_on_validation_and_a_fault_is_not_a_wrong_answer():
    runs = {"base": evaluation("0000", "0000"), "sft": evaluation("1110", "10!0"), "rl": evaluation("1100", "1111")}
    best, metrics = compare(runs)
    final = metrics["final"]["test"]
    assert (best, final["n"], final["faults"], final["pass_at_1"]) == ("sft", 3, 1, 1 / 3)
    assert {name: group["pass_at_1"] for name, group in final["by_category"].items()} == {"a": 1, "b": 0}
    assert metrics["rl"]["test"]["versus"]["sft"]["difference"] == -final["versus"]["rl"]["difference"] == 2 / 3


def test_the_report_is_self_contained_and_shows_text_as_text(tmp_path):
    runs = {"base": evaluation("0000", "0000"), "sft": evaluation("1110", "1010")}
    Report(HOSTILE, runs, {"sft": [{"step": 1, "loss": 2.0}]}, {"collected": 3, "wrong": 1, "kept": 2}, {}).write(
        tmp_path
    )
    page = (tmp_path / "index.html").read_text()
    assert "<script" not in page and "&lt;script&gt;" in page and "<svg" in page
    assert not re.search(r"(src|href)=.(https?:)?//", page)
    assert list(json.loads((tmp_path / "metrics.json").read_text())) == ["base", "sft", "final"]


def test_avg_at_k_counts_problems_and_pairs_their_shares():
    problems = {name: problem(name, split=name.rstrip("01")) for name in ("validation", "test", "own0", "own1")}

    def evaluation(*results):
        marks = {"validation": "1", "test": "1", "own0": results[0], "own1": results[1]}
        played = [(name, float(mark)) for name in marks for mark in marks[name]]
        return Evaluation(
            problems, [Episode("", name, 0, Origin.POLICY, rewards={"correct": r}) for name, r in played], []
        )

    scores = compare({"base": evaluation("0000", "1000"), "sft": evaluation("1110", "1100")})[1]["sft"]["own"]
    assert (scores["n"], scores["samples"], scores["pass_at_1"], scores["pass_at_k"]["4"]["value"]) == (2, 4, 0.625, 1)
    assert scores["versus"]["base"]["difference"] == 0.5 and scores["versus"]["base"]["ci_low"] < 0
