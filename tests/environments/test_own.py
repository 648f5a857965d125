"""On the tutorial's environment: the rules, the wrappers, and `check`."""

import random
from dataclasses import replace
from pathlib import Path

import pytest
from pydantic import ValidationError

from practicum.environments.base import play
from practicum.environments.check import check
from practicum.environments.messages import Draft, say, use
from practicum.environments.wrappers import TRY_AGAIN, withheld_facts
from practicum.records import Origin, Status, total_reward
from practicum.settings import Limits, Rule, User
from tests.kinds import TUTORIAL, Made, shown, speaking

START = {"ann": 500, "bob": 0}
MOVE = Draft("Move 100 from ann to bob.", {"start": START, "goal": {"ann": 400, "bob": 100}}).problem(
    "p", "train", "bank"
)
DONE, LIMITS = say("Done"), Limits(max_turns=9, max_tokens=300)


@pytest.fixture
def bank(here):
    Path("bank.py").write_text(TUTORIAL)
    return Made({"bank": {"kind": "bank.py"}})


def pay(amount):
    return use("transfer", source="ann", target="bob", amount=amount)


def test_the_tutorial_is_short():
    assert len(TUTORIAL.splitlines()) < 50


@pytest.mark.parametrize(
    "rules",
    [
        {"allow": [{"tool": "bal*"}, {"tool": "transfer", "when": {"amount": {"maximum": 100}}}]},
        {"deny": [{"tool": "transfer", "when": {"amount": {"exclusiveMinimum": 100}, "target": {"pattern": "^b"}}}]},
    ],
)
def test_a_call_outside_the_rules_changes_nothing_and_is_counted(bank, rules):
    turns = [pay(101), pay("101"), use("wire", amount=1), use("balance", name="ann"), pay(100), DONE]
    episode = speaking(bank.open(**rules)).script(MOVE, turns, LIMITS, Origin.REFERENCE)
    assert [(call.tool_errors, call.forbidden) for call in episode.calls[:3]] == [(1, 1), (1, 1), (1, 0)]
    assert episode.calls[3].observation[0]["content"] == "500" and episode.solved


def test_the_fourth_identical_call_is_blocked(bank):
    texts, _ = shown(bank.open(repeat_limit=3), MOVE, *[pay(1)] * 4, pay(2), use("balance", name="bob"))
    assert texts == ["OK"] * 3 + ["Error: this call has been made 3 times already", "OK", "5"]


@pytest.mark.parametrize("schema", [{"max": 100}, {"maximum": "many"}, {"pattern": "("}])
def test_a_rule_that_would_not_bind_is_refused(schema):
    with pytest.raises(ValidationError):
        Rule(tool="transfer", when={"amount": schema})


def test_a_user_holds_a_fact_back_until_asked_within_a_budget(bank):
    environment = bank.open(user={"questions": 1, "cost": 0.1})
    assert environment.open(MOVE).prompt[-1]["content"].startswith("Move [A] from ann to bob.")
    texts, rewards = shown(environment, MOVE, say("How much?"), pay(100), DONE)
    assert texts == ["[A] is 100.", "OK"] and total_reward(rewards) == 0.9
    assert shown(environment, MOVE, say("Sorry?"), say("[A]?"))[0][1] == "I will answer no more questions."
    problem = bank.problems()[0]
    episode = speaking(environment).script(problem, environment.demonstrate(problem, None), LIMITS, Origin.REFERENCE)
    assert episode.solved and episode.messages[2]["content"] == "What is [A]?" and episode.messages[3]["role"] == "user"


def test_facts_are_quoted_text_numbers_and_names():
    question = "Did Ann's team at Acme Corp sell over 1,200.5 of \"red lamps\" or 'mugs' on 2024-01-05 (B52)?"
    facts = withheld_facts(replace(MOVE, question=question), User(hidden=8))
    assert set(facts.values()) == {"Ann", "Acme Corp", "1,200.5", "red lamps", "mugs", "2024-01-05"}


def test_a_wrong_answer_is_tried_again_at_a_cost_and_never_when_held_out(bank):
    environment = bank.open(retries={"attempts": 2, "cost": 0.3})
    texts, rewards = shown(environment, MOVE, DONE, pay(100), DONE)
    assert texts == [TRY_AGAIN, "OK"] and total_reward(rewards) == pytest.approx(0.7)
    repeating, varying = (play(environment, MOVE, map(say, texts))[1] for texts in ("aaaa", "abcd"))
    assert (total_reward(repeating), total_reward(varying)) == pytest.approx((-0.8, -0.6))
    assert shown(environment, replace(MOVE, split="test"), DONE, pay(100), DONE) == ([], {"correct": 0})


def test_an_episode_that_the_environment_ended_starts_over(here):
    ending = TUTORIAL.replace("+= amount\n", "+= amount\n        return ToolResult('Sent', done=True)\n")
    Path("bank.py").write_text(ending.replace("Session,", "Session, ToolResult,"))
    texts, rewards = shown(Made({"bank": {"kind": "bank.py", "retries": {}}}).open(), MOVE, pay(7), pay(100))
    assert texts == ["Sent", f"{TRY_AGAIN}\n{MOVE.question}", "Sent"] and rewards == {"correct": 1, "retries": -0.25}


@pytest.mark.parametrize(
    ("old", "new", "flaw"),
    [
        ("self.accounts == self.goal", "sum(self.accounts.values()) == sum(self.goal.values())", "for doing nothing"),
        ('{"start": start,', '{"answer": question.split()[1][:3], "start": start,', "answer is in the prompt"),
        ("return self.accounts[name]", "return __import__('time').time_ns()", "do not replay"),
        ("source: 0", "source: 1", "graded as wrong"),
        ("== self.goal", "== self.gaol", "environment fails"),
        ('{"correct": float(self.accounts == self.goal)}', "1.0", "environment fails"),
    ],
)
def test_check_names_each_flaw(here, old, new, flaw):
    Path("bank.py").write_text(TUTORIAL.replace(old, new))
    made = Made({"bank": {"kind": "bank.py"}})
    drafts = [made.open().first.draft(random.Random(seed)) for seed in range(12)]
    problems = [draft.problem(str(number), "train", "bank") for number, draft in enumerate(drafts)]
    (found,) = check(made.open, problems).flaws
    assert flaw in found


def test_a_bug_in_a_grader_is_a_fault_and_no_score(here):
    Path("bank.py").write_text(TUTORIAL.replace("float(self.accounts == self.goal)", "1, 'bonus': float('nan')"))
    episode = speaking(Made({"bank": {"kind": "bank.py"}}).open()).script(MOVE, [DONE], LIMITS, Origin.REFERENCE)
    assert (episode.status, episode.rewards) == (Status.GRADER_FAULT, {}) and "not finite" in episode.fault
