import json
import subprocess
import sys

import mlflow
import pytest

from practicum.errors import PracticumError
from practicum.learning.learner import Learner
from practicum.learning.losses import likelihood
from practicum.learning.samples import samples_of
from practicum.pyfunc import package_agent
from practicum.records import Origin
from practicum.settings import load_settings
from practicum.tracking.registry import Registry, weights_hash
from tests.support import DONE, ROOT, TURNS, problem, says


@pytest.fixture
def register(store, policy, environment, tmp_path):
    def register():
        policy.export(final := tmp_path / "final")
        run_id, weights = store.client.create_run(store.experiment).info.run_id, weights_hash(final)
        package_agent(environment, load_settings(ROOT / "params.yaml"), weights, tmp_path / run_id)
        version = Registry(store, "agent").register(run_id, tmp_path / run_id, final, {"weights": weights}, "")
        policy.model.lm_head.weight.data += 1e-3
        return version

    return register


def test_rollback_walks_back_and_a_former_champion_stays_settled(store, register):
    registry, champion = Registry(store, "agent"), None
    with pytest.raises(PracticumError, match="has no champion"):
        registry.roll_back(None)
    for _ in range(3):
        registry.crown(version := register(), champion)
        champion = version
    assert [int(registry.roll_back(None)[1].version) for _ in range(2)] == [2, 1]
    assert all(registry.is_settled(version, "any contest") for version in registry.versions())
    for number, message in ((None, "replaced no champion"), (1, "already the champion"), (9, "Its versions: 1, 2, 3")):
        with pytest.raises(PracticumError, match=message):
            registry.roll_back(number)
    with pytest.raises(PracticumError, match="champion changed"):
        registry.crown(register(), champion)
    assert int(registry.roll_back(3)[1].version) == 3


def test_a_version_keeps_its_own_weights_and_refuses_changed_ones(store, register):
    registry, first, second = Registry(store, "agent"), register(), register()
    assert [weights_hash(registry.weights(v)) for v in (first, second)] == [
        first.tags["weights"],
        second.tags["weights"],
    ]
    assert first.tags["weights"] != second.tags["weights"]
    (registry.weights(first) / "model.safetensors").write_bytes(b"changed")
    with pytest.raises(PracticumError, match="missing or have changed"):
        registry.weights(first)
    with pytest.raises(PracticumError, match="not those that were evaluated"):
        mlflow.pyfunc.load_model(first.source)


def test_a_version_answers_through_pyfunc(store, register, rollouts, database, environment, tmp_path):
    query, task = "select count(*) from orders", problem()
    samples = samples_of(rollouts.script(task, [says(query), DONE], TURNS, Origin.REFERENCE))
    learner = Learner(rollouts.policy, 4096)
    for _ in range(60):
        learner.update(samples, likelihood, 5e-3)
    Registry(store, "agent").crown(version := register(), None)
    with store.as_default():
        model = mlflow.pyfunc.load_model("models:/agent@champion")
    assert model.predict([task.question]).to_dict("records") == [{"query": query, "rows": None}]
    answers = model.predict([task.question] * 2, params={"database": str(database.original.parent)})
    assert answers.to_dict("records") == [{"query": query, "rows": "[[300]]"}] * 2
    details = json.loads(mlflow.artifacts.load_text(f"{version.source}/data/agent/agent.json"))
    assert details["tools"] == environment.tools
    assert {table["name"] for table in details["schemas"][""]["tables"]} == {
        "orders",
        "customers",
        "products",
        "regions",
    }
    with pytest.raises(PracticumError, match="is not a snapshot"):
        model.predict([task.question], params={"database": str(tmp_path)})
    # In another process, the version runs on the code that it carries.
    script = (
        "import sys, mlflow; model = mlflow.pyfunc.load_model(sys.argv[1]); import practicum;"
        "print(practicum.__file__, model.predict([sys.argv[2]], params={'database': sys.argv[3]})['rows'][0])"
    )
    arguments = [version.source, task.question, database.original.parent]
    output = subprocess.run([sys.executable, "-c", script, *arguments], cwd=tmp_path, capture_output=True, text=True)
    assert output.stdout.strip().endswith("agent/code/practicum/__init__.py [[300]]"), output.stderr
