import re
from dataclasses import replace

import datasets
import pytest

from practicum import storage
from practicum.curation.gates import gate_curated, gate_problems
from practicum.curation.rules import REASONS, curate
from practicum.errors import PracticumError
from practicum.records import Origin, Status
from practicum.settings import Limits
from tests.support import DEFAULTS, DONE, TURNS, problem, says

CONFIG = DEFAULTS.curate.model_copy(update={"max_episode_tokens": 150, "max_category_ratio": 2})


def task(number, **fields):
    return problem(f"select count(*) from orders where id > {number}", **{"question": f"Question {number}?"} | fields)


def solve(rollouts, task, *before, limits=TURNS):
    return rollouts.script(task, [*before, says(task.reference["sql"]), DONE], limits, Origin.REFERENCE)


def run(tmp_path, episodes, problems, config=CONFIG):
    storage.write_episodes(episodes, tmp_path / "episodes.parquet")
    storage.write_problems(problems, tmp_path / "problems.parquet")
    return curate(tmp_path / "episodes.parquet", tmp_path / "problems.parquet", config, tmp_path / "out")


def test_every_dropped_episode_keeps_its_reason(rollouts, tmp_path):
    good, held_out = task(0), task(1, split="test")
    same_wording = task(2, question="  QUESTION 1")
    others = [task(3, category="b"), task(4, category="c")]
    crowd = [task(number, category="crowded") for number in range(10, 15)]
    kept = solve(rollouts, good)
    malformed = solve(rollouts, good, says("select 3"))
    malformed.calls[0].malformed = True
    expected = {
        "fault": [replace(kept, id="f", status=Status.GRADER_FAULT, fault="broken", rewards={})],
        "contaminated": [
            solve(rollouts, held_out),
            solve(rollouts, same_wording),
            solve(rollouts, good, says(held_out.reference["sql"].upper() + ";")),
            solve(rollouts, task(99)),
        ],
        "void": [rollouts.script(good, [DONE], TURNS, Origin.POLICY)],
        "malformed": [malformed],
        "repetitive": [
            solve(rollouts, good, says("select 1"), says("select 1")),
            solve(rollouts, good, says("z" * 90)),
        ],
        "overlong": [
            solve(rollouts, good, says("select 2"), limits=Limits(max_turns=2, max_tokens=99)),
            solve(rollouts, good, says("select " + ", ".join(f"'{chr(code)}'" for code in range(65, 91)))),
        ],
        "wrong": [rollouts.script(good, [says("select 5"), DONE], TURNS, Origin.POLICY)],
        "duplicate": [replace(kept, id="zzz")],
    }
    episodes = [kept, *(solve(rollouts, p) for p in others + crowd), *(e for group in expected.values() for e in group)]
    funnel = run(tmp_path, episodes, [good, held_out, same_wording, *others, *crowd])
    dropped = {row["id"]: row["reason"] for row in storage.read_table(tmp_path / "out/dropped.parquet").to_pylist()}
    assert {reason: [dropped.get(e.id) for e in group] for reason, group in expected.items()} == {
        reason: [reason] * len(group) for reason, group in expected.items()
    }
    assert (funnel["unbalanced"], funnel["kept"]) == (3, 5)
    assert funnel["collected"] == len(episodes) == funnel["kept"] + sum(funnel[reason] for reason in REASONS)
    assert kept in storage.read_episodes(tmp_path / "out/episodes.parquet")


def test_a_flywheel_rounds_variants_and_arrivals_are_not_evened_out(rollouts, tmp_path):
    problems = [task(0), task(1, category="b"), *(task(number, parent="failed") for number in range(10, 15))]
    problems += [task(number, category="arrived") for number in range(20, 25)]
    assert run(tmp_path, [solve(rollouts, problem) for problem in problems], problems)["kept"] == 12


def test_the_output_loads_with_datasets_as_chat_messages_with_tools(rollouts, tmp_path):
    episode = solve(rollouts, task(0), says("oops"))
    run(tmp_path, [episode], [task(0)])
    (row,) = datasets.Dataset.from_parquet(str(tmp_path / "out/chat.parquet"), cache_dir=str(tmp_path / "cache"))
    assert (row["messages"], row["tools"]) == (episode.messages, episode.tools)
    tokens = rollouts.policy.chat.tokenizer.apply_chat_template(row["messages"], tools=row["tools"], return_dict=False)
    assert tokens[:-1] == [token for call in episode.calls for token in call.added + call.tokens]


def test_pitfall_7_long_episodes_are_dropped_whole_and_an_empty_set_raises(rollouts, tmp_path):
    with pytest.raises(PracticumError, match=r"No episode is left .*\(1 overlong\)"):
        run(tmp_path, [solve(rollouts, task(0))], [task(0)], CONFIG.model_copy(update={"max_episode_tokens": 5}))
    with pytest.raises(PracticumError, match="none was collected"):
        run(tmp_path, [], [task(0)])


def test_the_problem_gate_names_the_rows_and_writes_docs_that_fetch_nothing(tmp_path):
    problems = [task(number, split=split) for number, split in enumerate(["train", "validation", "test"])]
    storage.write_problems(problems, tmp_path / "p.parquet")
    gate_problems(tmp_path / "p.parquet", tmp_path / "docs")
    pages = [page.read_text() for page in (tmp_path / "docs").rglob("*.html")]
    assert len(pages) >= 2 and all("Content-Security-Policy" in page for page in pages)
    assert not any(re.search(r"<(script|link|img)[^>]*(src|href)=.https?:", page) for page in pages)
    storage.write_problems(
        [*problems, replace(problems[0], id="leak", question="Other?", split="test")], tmp_path / "p.parquet"
    )
    with pytest.raises(PracticumError, match=r"\(query_in_two_splits\): 2 rows, such as .*leak"):
        gate_problems(tmp_path / "p.parquet", tmp_path / "docs")


def test_the_episode_gate_refuses_a_held_out_episode_and_an_empty_table(rollouts, tmp_path):
    held_out = task(1, split="test")
    episode = solve(rollouts, held_out)
    storage.write_problems([held_out], tmp_path / "p.parquet")
    for episodes, message in (([episode], rf"\(split\): 1 rows, such as {episode.id}"), ([], "row_count")):
        storage.write_episodes(episodes, tmp_path / "e.parquet")
        with pytest.raises(PracticumError, match=message):
            gate_curated(tmp_path / "e.parquet", tmp_path / "p.parquet", CONFIG, tmp_path / "docs")
