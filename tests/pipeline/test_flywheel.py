import json

import pytest

from practicum.storage import read_episodes, read_problems

pytestmark = pytest.mark.slow
QUESTION, QUERY = "Which is the dearest price?", "select max(price) + 0.25 from products"


@pytest.fixture(autouse=True)
def inbox_and_unseen_problems(project):
    """The champion knows its own training problems by heart, so it needs others to fail."""
    project.set({"synthesize.train": 26})
    project.without_rl()
    project.repro("synthesize")
    project.run("dvc", "commit", "--force")
    held_out = read_problems(project.folder / "data/problems/problems.parquet", "test")[0]
    (inbox := project.folder / "data/inbox").mkdir()
    rows = [
        {"question": QUESTION, "sql": QUERY},
        {"question": "Put another way?", "sql": f"select * from ({held_out.reference['sql']})"},
    ]
    call = {"function": {"name": "run_sql", "arguments": json.dumps({"query": "select min(age) - 0.5 from customers"})}}
    turns = [{"role": "user", "content": "Nearly the youngest?"}, {"role": "assistant", "tool_calls": [call]}]
    (inbox / "new.jsonl").write_text("\n".join(map(json.dumps, [*rows, {"messages": turns, "correct": True}])))


def test_a_round_trains_the_champion_on_its_failures_successes_and_inbox_and_on_nothing_held_out(project):
    before = read_problems(project.folder / "data/problems/problems.parquet")
    project.run("practicum", "flywheel")
    champion, made = project.versions()[0], project.json("data/rounds/1/round.json")
    pinned = project.yaml("params.yaml")["flywheel"]
    assert (pinned["round"], pinned["parent"]) == (1, champion.tags["weights"])
    assert made["counts"]["variants"] and (made["counts"]["arrived"], made["counts"]["logs"]) == (2, 1)
    assert "held-out" in project.json("data/rounds/1/set_aside.json")["new.jsonl, line 2"]
    problems = {problem.id: problem for problem in read_problems(project.folder / "data/problems/problems.parquet")}
    assert [p for p in problems.values() if p.split != "train"] == [p for p in before if p.split != "train"]
    trained = read_episodes(project.folder / "data/curated/episodes.parquet")
    assert {"replayed", "reference"} <= {episode.origin for episode in trained}
    assert QUESTION in {problems[episode.problem_id].question for episode in trained}
    parents = [problems[episode.problem_id].parent for episode in trained if problems[episode.problem_id].parent]
    assert parents and all(problems[parent].split == "train" for parent in parents)
    # It went on from the champion's weights, and not from the base model's.
    assert (
        project.json("reports/training/sft.json")[0]["loss"]
        < 4
        < project.mlflow().get_metric_history(project.runs()["sft"].info.run_id, "loss")[0].value
    )
    assert max(row["learning_rate"] for row in project.json("reports/training/sft.json")) == 1e-4
    assert project.versions()[-1].tags["round"] == "1"
    lineage = project.run("practicum", "lineage", str(project.versions()[-1].version))
    assert "from round 1" in lineage and f"from promote ({champion.run_id[:8]})" in lineage and " 0 wrong" in lineage
    assert project.repro() == [] and project.left_running() == []


def test_rounds_are_linked_and_can_be_made_again_to_the_same_bytes(project):
    project.run("practicum", "flywheel", "--rounds", "2")
    first, second = (project.json(f"data/rounds/{number}/round.json") for number in (1, 2))
    assert (
        project.mlflow().get_run(second["mlflow_run_id"]).data.tags["upstream_run.data/rounds/1"]
        == first["mlflow_run_id"]
    )
    assert (first["counts"]["arrived"], second["counts"]["arrived"]) == (2, 0)
    weights = project.weights("sft")
    project.run("practicum", "gc")
    project.run("dvc", "repro", "--force", "sft")
    assert project.weights("sft") == weights
    inputs = (project.folder / "data/rounds/2/episodes.parquet").read_bytes()
    (project.folder / "data/rounds/2").rename(project.folder / "moved")
    project.set({"flywheel.round": 1, "flywheel.parent": first["parent"]["weights"]})
    if project.champion() != second["parent"]["version"]:
        project.run("practicum", "rollback", str(second["parent"]["version"]))
    project.run("dvc", "repro", "synthesize")
    project.run("python", "-m", "flows.round")
    assert (project.folder / "data/rounds/2/episodes.parquet").read_bytes() == inputs
