import sys
from pathlib import Path
from statistics import fmean

import httpx
import psutil
import pytest

from practicum.environments.messages import Draft, say, use
from practicum.learning.learner import Learner
from practicum.learning.rl import RlTrainer
from practicum.learning.samples import samples_of
from practicum.policy.model import load_policy
from practicum.records import Origin, Status
from practicum.rollout.episodes import Rollouts
from practicum.rollout.independent import Independent
from practicum.rollout.replica import Replica
from practicum.rollout.sampler import TreeSampler
from practicum.settings import Limits
from tests.kinds import AGENT, Made, speaking
from tests.support import ScriptedSampler, flat_logprobs
from tests.toy import RL, write_guesser

LIMITS = Limits(max_turns=6, max_tokens=300)
HEAD = """
import json, os, sys
from openai import OpenAI
client, problem = OpenAI(api_key="mine"), json.load(sys.stdin)
def ask(messages, **options):
    return client.chat.completions.create(model="m", messages=messages, **options).choices[0]
def user(text):
    return {"role": "user", "content": text}
"""
WITH_A_TOOL = """
schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
tools, messages = [{"type": "function", "function": {"name": "double", "parameters": schema}}], [user("Go")]
while (choice := ask(messages, tools=tools)).finish_reason == "tool_calls":
    (call,) = choice.message.tool_calls
    print("asked for", n := json.loads(call.function.arguments)["n"], file=open("log", "a"))
    messages += [choice.message, {"role": "tool", "tool_call_id": call.id, "content": str(2 * n)}]
print(json.dumps({"reward": 0.5, "correct": choice.message.content == "6"}))
"""
TWO_TALKS = """
first = ask([user("Plan")], max_tokens=3)
aside = ask([user("Aside")], max_tokens=2)
ask([user("Plan"), first.message, user("Now")], max_tokens=4)
stream = client.chat.completions.create(model="m", messages=[user("Last")], stream=True, max_tokens=2)
print(float(first.finish_reason == "length" and len([chunk.choices[0].delta.content for chunk in stream]) == 1))
"""


def task(**row):
    return Draft(str(row), {"row": row}).problem(str(row), "train", "program")


def opened(script, **entry):
    Path("agent.py").write_text(script)
    return Made({"program": {"kind": "program", "command": ["agent.py"]} | entry}).open()


@pytest.mark.parametrize("command", [["agent.py"], [sys.executable, "agent.py"]])
def test_a_tool_loop_keeps_the_sampled_tokens_and_never_sees_a_forbidden_call(here, command):
    with opened(
        HEAD + WITH_A_TOOL, command=command, deny=[{"tool": "*", "when": {"n": {"minimum": 9}}}]
    ) as environment:
        chat = speaking(environment).policy.chat
        tools = [{"type": "function", "function": {"name": "double", "parameters": {"properties": {}}}}]
        forbidden, allowed, final = map(
            chat.with_tools(tools).reply, [use("double", n=9), use("double", n=3), say("6")]
        )
        # The same text, letter by letter: encoding it again would give other tokens.
        spelt = [t for c in chat.verbatim(allowed)["content"] for t in chat.tokenizer.encode(c)] + allowed[-1:]
        (episode,) = speaking(environment, ScriptedSampler([forbidden, spelt, final])).sample([task()], LIMITS)
    assert spelt != allowed and Path("log").read_text() == "asked for 3\n"
    assert (episode.solved, episode.reward, [call.forbidden for call in episode.calls]) == (True, 0.5, [1, 0, 0])
    (sample,) = samples_of(episode)
    assert [sample.tokens[at] for at in sample.targets] == forbidden + spelt + final


@pytest.mark.parametrize("threads", [False, True])
def test_separate_conversations_are_each_trained_after_their_own_context(here, policy, stock_model, threads):
    sampler = Independent(replica := Replica(policy, 8, here), 8) if threads else TreeSampler(policy, 8)
    with opened(HEAD + TWO_TALKS) as environment:
        episodes = list(Rollouts(policy, environment, sampler).sample([task()], LIMITS, 1.0, 3))
    if threads:
        replica.close()
    for episode in episodes:
        assert [call.extends for call in episode.calls] == [None, None, 0, None] and episode.solved
        for sample in samples_of(episode):
            assert flat_logprobs(stock_model, sample).tolist() == pytest.approx(sample.sampled_logprobs, abs=1e-3)


def test_a_stop_sequence_cuts_the_text(here):
    script = HEAD + "print(float(ask([user('Go')], stop=['Observation']).message.content == 'Act. '))"
    with opened(script) as environment:
        assert speaking(environment).script(task(), [say("Act. Observation: 1")], LIMITS, Origin.REFERENCE).solved


def test_a_program_that_breaks_hangs_or_goes_on_ends_cleanly_and_leaks_no_key(here, monkeypatch, capfd):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-real")
    script = """
    assert os.environ["OPENAI_API_KEY"] == "none"
    open("url", "w").write(os.environ["OPENAI_BASE_URL"])
    if problem["does"] == "early": sys.exit("my key is hunter2")
    if problem["does"] == "hang": __import__("time").sleep(60)
    if problem["does"] == "echo": print(ask([user("Go")]).message.content); 1 / 0
    while int(ask([user("Go")]).message.content): pass
    print("Finished")""".replace("\n    ", "\n")
    before = set(psutil.Process().children(recursive=True))
    with opened(HEAD + script, seconds=3) as environment:
        cases = [("early", "0"), ("hang", "0"), ("parse", "x"), ("loop", "1"), ("quiet", "0"), ("echo", "1")]
        episodes = [speaking(environment).script(task(does=d), [say(s)] * 9, LIMITS, Origin.POLICY) for d, s in cases]
        assert httpx.post(f"{Path('url').read_text()}/chat/completions", json={}).status_code == 404
        started = set(psutil.Process().children(recursive=True)) - before
    fault, void = Status.ENVIRONMENT_FAULT, Status.VOID
    assert [episode.status for episode in episodes] == [fault, fault, void, Status.TURN_LIMIT, void, void]
    assert "hunter2" not in str(episodes) and "no reward as its last line" in capfd.readouterr().err
    assert not any(episode.solved for episode in episodes) and not psutil.wait_procs(started, 5)[1]


def test_the_tutorials_agent_improves(here, model_folder, checkpoints):
    policy = load_policy(write_guesser(model_folder, [], here / "model", steps=120, leaning=True), [], "fp32")
    problems = [task(question=letter, answer=letter) for letter in "abcd"]
    config = RL.model_copy(update={"steps": 14, "group_size": 8, "validate_every": 99})
    with opened(AGENT) as environment:
        trainer = RlTrainer(Learner(policy, 4096), Rollouts(policy, environment, TreeSampler(policy, 64)), config, 0)
        rewards = [row["reward"] for row in trainer.train(problems, problems, checkpoints).history]
    assert rewards[0] < 0.6 and fmean(rewards[-3:]) > 0.85
