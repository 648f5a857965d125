"""What holds of every environment."""

import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from itertools import zip_longest

import pytest

from practicum.environments.base import play
from practicum.environments.catalog import KINDS
from practicum.environments.check import check
from practicum.environments.messages import say, use
from practicum.environments.wrappers import TRY_AGAIN
from practicum.records import SPLITS, Call, Origin, Status
from practicum.settings import Limits
from practicum.storage import read_episodes, read_problems, write_episodes, write_problems
from tests.kinds import Made, entry_for, speaking

LIMITS = Limits(max_turns=12, max_tokens=500)
JUNK = {
    "string": ["", "\0\n```\n' \"<|im_end|> {x} %s \\", "9" * 3000],
    "integer": [-1, 0, 10**30],
    "array": [[], [""]],
}
# For those that have no reference solutions.
SOLVERS = {
    "dataset": lambda problem: [say(f"It is {problem.reference['answer']}.")],
    "gymnasium": lambda problem: [say("4"), say("2"), say("6")],
    "openenv": lambda problem: [use("act", add=1), use("act", add=1 + problem.reference["seed"] % 1000)],
    "program": lambda problem: [say(problem.reference["row"]["answer"])],
}


@pytest.fixture(scope="module", params=[*KINDS, "mcp", "own"])
def made(request, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch, ExitStack() as stack:
        patch.chdir(folder := tmp_path_factory.mktemp(request.param))
        patch.syspath_prepend(folder)
        made = Made({request.param: entry_for(request.param, stack)})
        made.name, made.all = request.param, made.problems()
        made.environment = stack.enter_context(made.open())
        solver = SOLVERS.get(made.name, lambda problem: made.environment.demonstrate(problem, None))
        made.scripts = [(problem, solver(problem)) for problem in made.all[:8]]
        yield made
    for name in ("bank", "guessing"):
        sys.modules.pop(name, None)


def test_problems_fill_the_splits_and_come_the_same_again_and_from_a_file(made, tmp_path):
    assert {problem.split for problem in made.all} == set(SPLITS)
    assert {problem.environment for problem in made.all} == {made.name}
    assert len({p.id for p in made.all}) == len({p.question for p in made.all}) == len(made.all)
    write_problems(made.all, tmp_path / "problems.parquet")
    assert made.problems() == made.all == read_problems(tmp_path / "problems.parquet")


def test_check_finds_no_flaw(made):
    found = check(made.open, made.all[:10])
    assert found.flaws == {} and found.steps_per_second > 0


def test_solutions_score_through_the_chat_format_and_are_stored_whole(made, tmp_path):
    rollouts = speaking(made.environment)
    episodes = [rollouts.script(problem, turns, LIMITS, Origin.REFERENCE) for problem, turns in made.scripts]
    assert all(episode.status == Status.FINISHED and episode.environment == made.name for episode in episodes)
    assert (any if made.name == "gymnasium" else all)(episode.solved for episode in episodes)
    for episode, script in zip(episodes, made.scripts, strict=True):
        assert (episode.messages, episode.rewards) == play(made.environment, *script)
    write_episodes(episodes, tmp_path / "episodes.parquet")
    assert read_episodes(tmp_path / "episodes.parquet") == episodes


def test_episodes_do_not_see_each_other_in_turns_or_in_threads(made):
    scripts = made.scripts[:3] * 2
    alone = [play(made.environment, *script) for script in scripts]
    with made.open() as environment:
        sessions = [environment.open(problem) for problem, _ in scripts]
        seen, over = [list(session.prompt) for session in sessions], set()
        for turns in zip_longest(*(turns for _, turns in scripts)):
            for at in (at for at, turn in enumerate(turns) if turn and at not in over):
                over |= {at} if sessions[at].respond(call := Call(None, [], [], [], 0, 0, turns[at])).done else set()
                seen[at] += [turns[at], *call.observation]
        finals = [[message for message in messages if message["role"] == "assistant"][-1] for messages in seen]
        assert [(m, session.grade(final)) for m, session, final in zip(seen, sessions, finals, strict=True)] == alone
        for session in sessions:
            session.close()
        with ThreadPoolExecutor(4) as pool:
            later = list(pool.map(lambda script: play(environment, *script), made.scripts[3:]))
    assert later == [play(made.environment, *script) for script in made.scripts[3:]]


def test_junk_is_an_answer_or_an_error_and_never_a_fault(made):
    turns = [say(text) for text in JUNK["string"]] + [use("absent"), use("absent", x=None)]
    for function in (tool["function"] for tool in made.environment.tools):
        kinds = {
            key: JUNK.get(schema.get("type"), [None]) for key, schema in function["parameters"]["properties"].items()
        }
        turns += [use(function["name"], **{key: each[n % len(each)] for key, each in kinds.items()}) for n in range(3)]
        turns += [use(function["name"]), use(function["name"], **dict.fromkeys(kinds, float("nan")))]
    for turn in turns:
        messages, rewards = play(made.environment, made.all[0], [turn])
        assert not (rewards or {}).get("correct") and all(len(m["content"]) < 5000 for m in messages)


def test_it_can_be_wrapped_in_a_user_and_retries(made):
    problem, turns = made.scripts[0][0], made.scripts[0][1]
    with made.open(user={"cost": 0.125}, retries={}) as environment:
        giving_up = [say("No.")] * (3 if made.name == "gymnasium" else 1)
        messages, rewards = play(environment, replace(problem, split="train"), [say("Which?"), *giving_up, *turns])
    assert sum(message["content"].startswith(TRY_AGAIN) for message in messages) == 1
    assert rewards["correct"] == play(made.environment, problem, turns)[1]["correct"] and rewards["retries"] == -0.25


def test_the_rules_hold_of_its_calls(made):
    problem, turns = next((script for script in made.scripts if len(script[1]) > 1), made.scripts[0])
    if not turns[0].get("tool_calls"):
        turns = [use("any")]  # with no tools, any call is refused
    with made.open(deny=[{"tool": "*"}]) as environment:
        (session := environment.open(problem)).respond(call := Call(None, [], [], [], 0, 0, turns[0]))
        assert call.tool_errors == 1 and call.forbidden == bool(environment.tools)
        assert not (session.grade(turns[0]) or {}).get("correct")
        session.close()
