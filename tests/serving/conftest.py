import shutil
import threading
from types import SimpleNamespace

import pytest

from practicum.environments.sql.environment import ABSTENTION
from practicum.policy.model import load_policy
from practicum.pyfunc import package_agent
from practicum.rollout.episodes import Rollouts
from practicum.rollout.sampler import TreeSampler
from practicum.serving import champion as following
from practicum.serving.server import serve
from practicum.settings import change_settings, load_settings
from practicum.tracking.registry import Registry, weights_hash
from practicum.tracking.store import Store
from tests.project import answers, free_port, wait_until
from tests.support import DONE, ROOT, says, teach

SCRIPTS = {
    "How many toy orders?": [says("select count(*) from orders where kind = 'Toy'"), DONE],
    "Which region?": [says("select name from regions where code = 'R0'"), DONE],
    "Who won the war?": [says(content=ABSTENTION)],
}


@pytest.fixture(scope="module")
def served(model_folder, environment, shop, tmp_path_factory):
    """A project with two versions, the second of them the champion."""
    folder = tmp_path_factory.mktemp("served")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        shutil.copytree(shop, "shop")
        for name in ("params.yaml", "dvc.yaml"):
            shutil.copy(ROOT / name, name)
        change_settings({"data.path": "shop"})
        policy, store = load_policy(model_folder, environment.tools, "fp32"), Store()
        registry = Registry(store, "sql-agent")
        for number, steps in enumerate((130, 20)):
            teach(Rollouts(policy, environment, TreeSampler(policy, 8)), SCRIPTS, steps)
            policy.export(weights := folder / f"weights{number}")
            package_agent(environment, load_settings(), weights_hash(weights), package := folder / f"package{number}")
            run = store.client.create_run(store.experiment).info.run_id
            version = registry.register(run, package, weights, {"weights": weights_hash(weights)}, "")
            registry.crown(version, registry.champion())
        patch.setattr(following, "_POLL_SECONDS", 0.1)
        with following.Champion(None, live=False) as champion:
            threading.Thread(target=serve, args=[champion, port := free_port()], daemon=True).start()
            wait_until(lambda: answers(f"http://127.0.0.1:{port}"))
            yield SimpleNamespace(url=f"http://127.0.0.1:{port}", folder=folder, registry=registry, champion=champion)
