import json
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from practicum.cli import app
from practicum.environments.messages import Draft, say, use
from practicum.learning.learner import Learner
from practicum.learning.losses import likelihood
from practicum.learning.samples import samples_of
from practicum.policy.model import load_policy
from practicum.pyfunc import package_agent
from practicum.records import Origin
from practicum.rollout.episodes import Rollouts
from practicum.settings import change_settings, load_settings
from practicum.tracking.registry import Registry, weights_hash
from practicum.tracking.store import Store
from tests.kinds import Made, write_documents
from tests.support import ROOT, TURNS


@pytest.mark.parametrize("entries", [{"search": {"kind": "search", "user": {}}}, {"game": {"kind": "textworld"}}])
def test_ask_gives_an_answer_in_words_or_says_that_the_agent_takes_no_questions(
    tmp_path, monkeypatch, model_folder, entries
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    write_documents(Path("data"))
    for name in ("params.yaml", "dvc.yaml"):
        shutil.copy(ROOT / name, name)
    change_settings({"data.path": "data", "environments": entries})
    question, turns = "When was Albton founded?", [use("read", text="Albton"), say("1700")]
    with Made(entries).open(user=None) as environment:
        policy = load_policy(model_folder, environment.tools, "fp32")
        if "search" in entries:
            problem = Draft(question, {"answer": "1700"}).problem("p", "train", "search")
            samples = samples_of(Rollouts(policy, environment, None).script(problem, turns, TURNS, Origin.REFERENCE))
            learner = Learner(policy, 4096)
            for _ in range(60):
                learner.update(samples, likelihood, 5e-3)
        policy.export(weights := tmp_path / "weights")
        package_agent(environment, load_settings(), weights_hash(weights), tmp_path / "package")
    registry = Registry(store := Store(), "sql-agent")
    run = store.client.create_run(store.experiment).info.run_id
    registry.crown(registry.register(run, tmp_path / "package", weights, {"weights": weights_hash(weights)}, ""), None)
    result = CliRunner().invoke(app, ["ask", question, "--json"])
    if "search" in entries:
        answer = json.loads(result.stdout)
        assert (answer["text"], answer["steps"][0]["query"]) == ("1700", "read Albton")
        assert (
            CliRunner().invoke(app, ["ask", question]).stdout.startswith("1700\n\nSteps:\n1. read Albton\n   Albton is")
        )
    else:
        assert result.exit_code == 1 and "(game) take no questions" in result.output
