import json
from dataclasses import replace

import pytest

from practicum import storage
from practicum.curation.gates import gate_curated
from practicum.curation.rules import curate
from practicum.intake.episodes import episodes_of
from practicum.intake.logs import Logs, log_in, read_logs
from practicum.learning.checkpoints import Checkpoints
from practicum.learning.learner import Learner
from practicum.learning.sft import train_sft
from tests.support import DEFAULTS, problem, shared_data

CALL = {"name": "search", "arguments": {"input": "Oslo"}}
RAIN = {"type": "text", "text": "Rain"}
EXPECTED = [
    {"role": "user", "content": "Weather?"},
    {"role": "assistant", "content": "", "tool_calls": [{"type": "function", "function": CALL}]},
    {"role": "tool", "content": "Rain"},
    {"role": "assistant", "content": "Wet."},
]


def chat(*turns, role="role", content="content"):
    return [{role: who, content: text} for who, text in turns]


def around(call, result):
    return {"messages": [EXPECTED[0], {"role": "assistant"} | call, result, EXPECTED[3]]}


FORMS = {
    "openai": around(
        {"content": None, "tool_calls": [{"id": "a", "function": CALL | {"arguments": '{"input": "Oslo"}'}}]},
        {"role": "tool", "tool_call_id": "a", "content": "Rain"},
    ),
    "anthropic": around(
        {"content": [{"type": "tool_use", "id": "a", "name": "search", "input": {"input": "Oslo"}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": [RAIN]}]},
    ),
    "hermes": around(
        {"content": f"<tool_call>\n{json.dumps(CALL)}\n</tool_call>"},
        {"role": "user", "content": "<tool_response>\nRain\n</tool_response>"},
    ),
    "react": around({"content": "Action: search[Oslo]"}, {"role": "user", "content": "Observation: Rain"}),
    "sharegpt": {
        "conversations": chat(
            ("human", "Weather?"), ("function_call", json.dumps(CALL)), ("observation", "Rain"), ("gpt", "Wet."),
            role="from", content="value",
        )
    },
}  # fmt: skip


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_messages(form):
    log = log_in(FORMS[form])
    assert log.messages == EXPECTED and [tool["function"]["name"] for tool in log.tools] == ["search"]


def test_results_that_came_back_out_of_order_go_with_their_calls():
    calls = [{"id": name, "function": {"name": name, "arguments": "{}"}} for name in "ab"]
    results = [{"role": "tool", "tool_call_id": name, "content": name} for name in "ba"]
    log = log_in({"messages": [EXPECTED[0], {"role": "assistant", "tool_calls": calls}, *results]})
    assert [message["content"] for message in log.messages[2:]] == ["a", "b"]


def test_a_bad_row_is_set_aside_with_its_line_and_reason(tmp_path):
    bad = {
        "not JSON": '{"messages": [',
        "no list of messages": '{"text": "hi"}',
        "unknown role 'narrator'": json.dumps(chat(("narrator", "Once"))),
        "no reply": json.dumps(EXPECTED[:1]),
        "do not match the calls": json.dumps([*EXPECTED[:2], EXPECTED[3]]),
        "malformed": json.dumps(chat(("user", "?"), ("assistant", "<tool_call>{oops}</tool_call>"))),
        "image content": json.dumps(chat(("user", [{"type": "image"}]), ("assistant", "A cat."))),
    }
    (tmp_path / "a.jsonl").write_text("\r\n".join([*bad.values(), json.dumps(FORMS["react"])]))
    found = read_logs([tmp_path])
    assert len(found.logs) == 1
    for line, reason in enumerate(bad, 1):
        assert reason in found.set_aside[f"{tmp_path}/a.jsonl, line {line}"]


def curated(episodes, folder, **changes):
    storage.write_episodes(episodes, folder / "in.parquet")
    storage.write_problems([problem()], folder / "problems.parquet")
    config = DEFAULTS.curate.model_copy(update=changes)
    funnel = curate(folder / "in.parquet", folder / "problems.parquet", config, folder)
    return storage.read_episodes(folder / "episodes.parquet"), funnel, config


@pytest.mark.parametrize(
    ("name", "logs", "mark"),
    [
        ("openai", 100, '"role": "tool"'),
        ("sharegpt", 200, '"from": "observation"'),
        ("hermes", 20, '"content": "<tool_response>'),
        ("react", 200, '"content": "Observation:'),
    ],
)
def test_real_logs_import_with_every_call_and_result_and_sft_runs_on_them(name, logs, mark, policy, tmp_path):
    (file,) = shared_data(f"logs/{name}").glob("*.json*")
    found, text = read_logs([file]), file.read_text()
    source = json.dumps(json.loads(text) if file.suffix == ".json" else [*map(json.loads, text.splitlines())])
    messages = [message for log in found.logs.values() for message in log.messages]
    results = [message["content"] for message in messages if message["role"] == "tool"]
    assert (len(found.logs), found.set_aside) == (logs, {})
    assert len(results) == source.count(mark) <= sum(len(message.get("tool_calls", [])) for message in messages)
    assert all(json.dumps(result)[1:-1] in source for result in results[::9])
    usable = (item for item in found.logs.items() if item[1].correct is not False and item[1].tools)
    shortest = dict(
        sorted(usable, key=lambda item: len(str(item[1].messages)))[: 1 if len(source) > 5000 * logs else 4]
    )
    kept, _, _ = curated(episodes_of(Logs(shortest), policy.chat, 10**6), tmp_path)
    log = next(log for log in shortest.values() if log.messages == kept[0].messages)
    whole = policy.chat.tokenizer.apply_chat_template(log.messages, tools=log.tools, tokenize=False)
    assert whole.startswith(
        policy.chat.tokenizer.decode([t for call in kept[0].calls for t in call.added + call.tokens])
    )
    with Checkpoints(tmp_path / "resume", "key", 999) as checkpoints:
        history = train_sft(
            Learner(policy), kept, DEFAULTS.sft.model_copy(update={"epochs": 2}), 0, checkpoints
        ).history
    assert history[-1]["loss"] < history[0]["loss"]


def logged(policy, *logs):
    return episodes_of(Logs({str(at): log_in(log) for at, log in enumerate(logs)}), policy.chat, 10**6)


def test_near_duplicates_are_removed(policy, tmp_path):
    words = [f"w{number * 7919 % 1000}" for number in range(200)]
    texts = [words, [*words[:100], "changed", *words[101:]], words[::-1]]
    episodes = logged(policy, *({"messages": chat(("user", " ".join(text)), ("assistant", "Yes."))} for text in texts))
    kept, funnel, _ = curated(episodes, tmp_path)
    assert funnel["near_duplicate"] == 1 and episodes[2] in kept
    assert curated(episodes, tmp_path, near_duplicate=None)[1]["kept"] == 3


def test_selection_by_behaviour_keeps_a_wrong_episode_that_shows_it_all_and_drops_a_right_one(policy, tmp_path):
    turns = [("user", "Who?"), ("assistant", "Action: search[a]"), ("user", "Observation: Error: none")]
    turns += [("assistant", "Action: search[b]"), ("user", "Observation: Bo"), ("assistant", "Two sources confirm it.")]
    wrong, right = logged(policy, {"messages": chat(*turns), "reward": 0}, FORMS["openai"] | {"correct": True})
    assert curated([wrong, right], tmp_path)[0] == [right]
    assert curated([replace(wrong, rewards={}), right], tmp_path, min_turns=3)[1]["short"] == 1
    kept, _, config = curated([wrong, right], tmp_path, behaviours=["verifies", "weighs_sources", "adapts", "recovers"])
    assert kept == [wrong]
    assert gate_curated(tmp_path / "episodes.parquet", tmp_path / "problems.parquet", config, tmp_path / "docs")


def test_long_episodes_can_be_oversampled(policy, tmp_path, monkeypatch):
    short, long = logged(policy, {"messages": [EXPECTED[0], EXPECTED[3]]}, FORMS["openai"])
    episodes = [replace(short if number < 90 else long, id=str(number)) for number in range(100)]
    learner, lengths = Learner(policy), []
    monkeypatch.setattr(
        learner, "update", lambda batch, *_: lengths.extend(len(s.tokens) for s in batch) or {"loss": 1}
    )
    with Checkpoints(tmp_path, "key", 999) as checkpoints:
        train_sft(
            learner, episodes, DEFAULTS.sft.model_copy(update={"long_turns": 2, "long_repeats": 5}), 0, checkpoints
        )
    assert (lengths.count(max(lengths)), len(lengths)) == (50, 140)
