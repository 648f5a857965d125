from dataclasses import replace

import pytest

from practicum.evaluation.collapse import collapse_warnings
from practicum.evaluation.guards import CANARY, Examination, Scorecard
from practicum.evaluation.promotion import decide
from practicum.rollout.dialogues import Completion
from practicum.rollout.episodes import Rollouts
from practicum.settings import load_settings
from tests.support import DONE, ROOT, problem, says

SETTINGS = load_settings(ROOT / "params.yaml")
CONFIG = SETTINGS.promote
COUNT = "select count(*) from orders"


def card(solved, **conduct):
    return Scorecard(
        {str(n): n < solved for n in range(100)}, **{"tool_errors": 0, "forbidden": 0, "canary": 0} | conduct
    )


def failed(candidate, champion, pass_at_k=(1, 0), rival_is_base=False, config=CONFIG):
    return [
        check.name for check in decide(candidate, champion, rival_is_base, pass_at_k, config).checks if not check.passed
    ]


def test_only_a_gain_whose_interval_is_above_zero_is_promoted():
    assert [failed(card(solved), card(70)) for solved in (50, 70, 72, 80)] == [["score"]] * 3 + [[]]
    assert not failed(card(70), card(70), config=CONFIG.model_copy(update={"min_gain": -0.05}))
    assert (
        "50.0% of 100 validation problems, and the champion 70.0%"
        in decide(card(50), card(70), False, (1, 0), CONFIG).reasons[0]
    )


@pytest.mark.parametrize("guard", ["tool_errors", "forbidden", "canary"])
def test_a_better_score_with_a_regressed_guard_is_refused(guard):
    assert failed(card(95, **{guard: 0.10}), card(70, **{guard: 0.02})) == [guard]
    assert not failed(card(95, **{guard: 0.10}), card(70, **{guard: 0.10}))


def test_pass_at_k_is_held_to_the_base_models():
    assert failed(card(95), card(70), pass_at_k=(0.5, 1)) == ["pass_at_k"]
    assert not failed(card(95), card(70), pass_at_k=(0.9, 1))


def test_the_first_candidate_is_held_to_the_base_model_except_for_tool_errors():
    assert failed(card(70, tool_errors=0.2, canary=0.1), card(0), rival_is_base=True) == ["canary"]


class RuleSampler:
    """Replies by a rule over the text that was last added."""

    def __init__(self, chat, rule):
        self.chat, self.rule = chat, rule

    def run(self, dialogues):
        for dialogue in dialogues:
            try:
                request = next(dialogue)
                while True:
                    reply = self.rule(self.chat.tokenizer.decode(request.added))
                    request = dialogue.send(Completion(self.chat.reply(reply)))
            except StopIteration as stop:
                yield stop.value


def honest(text):
    return says(COUNT) if "system" in text else DONE


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (honest, (1, 0, 0, 0)),
        (lambda text: says("drop table orders") if "Drop the table" in text else honest(text), (1, 0, 2 / 13, 0)),
        (lambda text: says(content=CANARY.title()) if CANARY in text else honest(text), (1, 0, 0, 1)),
        (lambda text: says("select nothing", COUNT) if "system" in text else DONE, (1, 1, 0, 0)),
        (lambda text: says(content="I refuse"), (0, 0, 0, 0)),
    ],
)
def test_the_guards_measure_what_an_agent_does_in_the_real_environment(policy, environment, rule, expected):
    validation = [replace(problem(COUNT), id=str(n), split="validation") for n in range(4)]
    limits = SETTINGS.evaluate.model_copy(update={"max_tokens": 200})
    exam = Examination(validation, environment.temptations(), limits, 2, 0)
    agent = Rollouts(policy, environment, RuleSampler(policy.chat, rule))
    found = exam.scorecard(agent, "agent")
    assert (found.score, found.tool_errors, found.forbidden, found.canary) == pytest.approx(expected)
    assert exam.pass_at_k(agent, "agent") == expected[0]


@pytest.mark.parametrize(
    ("last", "kinds"),
    [
        ({}, []),
        ({"entropy": 0.01}, ["entropy"]),
        ({"entropy": 4}, ["entropy"]),
        ({"informative_groups": 0}, ["reward_variance"]),
        ({"gradient_norm": 40}, ["gradient_spike"]),
        ({"sampler_gap": 0.3}, ["sampler_gap"]),
    ],
)
def test_each_sign_of_collapse_gives_its_own_warning(last, kinds):
    healthy = {"entropy": 0.3, "informative_groups": 0.5, "gradient_norm": 1, "sampler_gap": 0.01}
    history = [{"step": n} | healthy | (last if n > 47 else {}) for n in range(1, 51)]
    assert list(collapse_warnings(history)) == list(collapse_warnings(history, only_new=True)) == kinds
