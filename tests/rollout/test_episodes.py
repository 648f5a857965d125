from importlib.metadata import distribution

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from practicum.errors import EnvironmentFault, PracticumError
from practicum.learning.samples import samples_of
from practicum.policy.chat import Chat
from practicum.records import Origin, Status
from practicum.rollout.collect import collect
from practicum.rollout.episodes import Rollouts
from practicum.settings import Collect, Limits
from tests.support import DONE, TURNS, ScriptedSampler, make_tokenizer, problem, says

RIGHT = says("select count(*) from orders")


def play(policy, environment, replies, limits=TURNS, task=None):
    sampler = ScriptedSampler(replies)
    (episode,) = Rollouts(policy, environment, sampler).sample([task or problem()], limits)
    return episode, sampler.requests


def spoken(chat, text):
    return [*chat.tokenizer.encode(text), chat.end_of_turn]


def use_qwen3_template(policy):
    tokenizer = make_tokenizer()
    tokenizer.chat_template = distribution("trl").locate_file("trl/chat_templates/qwen3.jinja").read_text()
    policy.chat = Chat(tokenizer, policy.chat.tools)
    return policy.chat


def test_pitfall_1_an_unusual_token_split_is_kept(policy, environment):
    chat = policy.chat
    text = chat.tokenizer.decode(chat.reply(RIGHT)[:-1])
    letter_by_letter = [token for letter in text for token in chat.tokenizer.encode(letter)] + [chat.end_of_turn]
    assert letter_by_letter != chat.reply(RIGHT)
    episode, requests = play(policy, environment, [letter_by_letter, chat.reply(DONE)])
    (sample,) = samples_of(episode)
    assert episode.solved
    assert sample.tokens == requests[0].added + letter_by_letter + requests[1].added + chat.reply(DONE)
    assert requests[0].seed != requests[1].seed


def test_pitfall_2_a_template_that_rewrites_history_does_not_change_the_trained_context(policy, environment):
    chat = use_qwen3_template(policy)
    call = '<tool_call>\n{"name": "sql", "arguments": {"query": "select count(*) from orders"}}\n</tool_call>'
    replies = [spoken(chat, f"<think>  my reasoning</think>{call}"), spoken(chat, "Done")]
    episode, requests = play(policy, environment, replies)
    (sample,) = samples_of(episode)
    assert episode.solved
    assert sample.tokens == requests[0].added + replies[0] + requests[1].added + replies[1]
    rendered_again = chat.tokenizer.apply_chat_template(episode.messages, tools=chat.tools, return_dict=False)
    assert rendered_again[: len(sample.tokens)] != sample.tokens


def test_pitfall_2_a_call_with_a_new_context_starts_a_new_sample(rollouts):
    episode = rollouts.script(problem(), [RIGHT, DONE], TURNS, Origin.REFERENCE)
    episode.calls[1].extends = None
    assert [sample.tokens for sample in samples_of(episode)] == [call.added + call.tokens for call in episode.calls]


def test_pitfall_6_each_whole_turn_trains_one_terminator_and_a_cut_turn_none(rollouts):
    def terminators(limits):
        episode = rollouts.script(problem(), [says("select 1"), RIGHT, DONE], limits, Origin.REFERENCE)
        (sample,) = samples_of(episode)
        return episode.status, [sample.tokens[at] for at in sample.targets].count(rollouts.policy.chat.end_of_turn)

    first_turn = len(rollouts.policy.chat.reply(says("select 1")))
    assert terminators(TURNS) == (Status.FINISHED, 3)
    assert terminators(Limits(max_turns=4, max_tokens=first_turn)) == (Status.TOKEN_LIMIT, 1)


FRAGMENTS = [
    "```sql\n",
    "```other\n",
    "\n```",
    "<tool_call>",
    "</tool_call>",
    '{"name": "sql", "arguments": ',
    "{}",
    "[]",
    "}",
]
FRAGMENTS += ['{"query": 1}', '{"query": "select 1"}', "null", "select 1", "<|im_start|>", "\0", "é"]


@pytest.mark.parametrize("json_calls", [False, True])
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=80)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=7))
def test_pitfall_24_any_output_is_a_call_an_answer_or_an_error(policy, environment, json_calls, fragments):
    if json_calls and "<think>" not in policy.chat.tokenizer.chat_template:
        use_qwen3_template(policy)
    reply = spoken(policy.chat, "".join(fragments))
    episode, _ = play(policy, environment, [reply, policy.chat.reply(DONE)])
    assert episode.calls[0].tokens == reply and episode.rewards == {"correct": 0}
    assert bool(episode.calls[0].observation) == (len(episode.calls) == 2)


@pytest.mark.parametrize(
    ("call", "error"),
    [
        ('{"name": "sql", "argu', "malformed"),
        ('{"name": "sql", "arguments": "select 1"}', "malformed"),
        ('{"name": "shell", "arguments": {}}', "no such tool"),
        ('{"name": "sql", "arguments": {}}', "'query' is a required"),
    ],
)
def test_pitfall_24_the_agent_can_recover_from_a_bad_call(policy, environment, call, error):
    chat = use_qwen3_template(policy)
    episode, _ = play(
        policy, environment, [spoken(chat, f"<tool_call>{call}</tool_call>"), chat.reply(RIGHT), chat.reply(DONE)]
    )
    assert error in episode.calls[0].observation[0]["content"]
    assert episode.solved and episode.calls[0].tool_errors == 1


def test_each_ending_has_its_own_status(rollouts, monkeypatch):
    def ending(turns, task=None, limits=TURNS):
        episode = rollouts.script(task or problem(), turns, limits, Origin.REFERENCE)
        return episode.status, episode.rewards

    def broken(*_):
        raise EnvironmentFault("gone")

    assert ending([DONE]) == (Status.VOID, {"correct": 0})
    assert ending([says("oops")] * 4) == (Status.TURN_LIMIT, {"correct": 0})
    assert ending([RIGHT] * 4) == (Status.TURN_LIMIT, {"correct": 1})
    assert ending([RIGHT, says("z" * 300)]) == (Status.TOKEN_LIMIT, {"correct": 0})
    assert ending([RIGHT, DONE], problem("select nothing")) == (Status.GRADER_FAULT, {})
    monkeypatch.setattr(rollouts.environment.desks[""].sandbox, "run", broken)
    assert ending([RIGHT, DONE]) == (Status.ENVIRONMENT_FAULT, {})


def test_collection_has_references_real_recoveries_and_attempts(rollouts, environment):
    problems = [problem(f"select avg(quantity) from orders where id > {i}") for i in range(20)]
    config = Collect(references=16, recovery_share=0.5, attempts=2, temperature=1, max_turns=3, max_tokens=60)
    episodes = collect(rollouts, environment, problems, config, seed=0)
    recoveries = [episode for episode in episodes if episode.origin == Origin.EDITED]
    assert {episode.origin for episode in episodes} == {Origin.POLICY, Origin.REFERENCE, Origin.EDITED}
    assert sum(e.solved for e in episodes) == 16
    assert all(e.calls[0].observation[0]["content"].startswith("Error: ") and e.solved for e in recoveries)


def test_a_question_that_is_too_long_fails_alone_and_a_shared_prompt_that_is_stops_the_run(rollouts):
    long, short = problem(question="~" * 3000), problem("select 1")
    lengths = {
        e.problem_id: (e.status, len(e.calls))
        for e in rollouts.sample([long, short], Limits(max_turns=1, max_tokens=2))
    }
    assert lengths == {long.id: (Status.TOKEN_LIMIT, 0), short.id: (Status.TOKEN_LIMIT, 1)}
    rollouts.policy.model.config.max_position_embeddings = 20
    with pytest.raises(PracticumError, match="context holds 20"):
        list(rollouts.sample([short], TURNS))
