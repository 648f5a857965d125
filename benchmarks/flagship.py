"""The benchmarks' workload: the example data, and a half-trained policy on it. Built once, then reused."""

import shutil
from pathlib import Path

from practicum.environments.sql.environment import SqlEnvironment
from practicum.environments.sql.schema import Database
from practicum.environments.sql.snapshot import take_snapshot
from practicum.hashing import digest
from practicum.learning.checkpoints import Checkpoints
from practicum.learning.learner import Learner
from practicum.learning.sft import train_sft
from practicum.operations.layout import state_folder
from practicum.operations.prepare import export_example_data
from practicum.policy.model import load_policy
from practicum.policy.source import locate
from practicum.records import Problem, balanced_order
from practicum.rollout.collect import collect
from practicum.rollout.episodes import Rollouts
from practicum.rollout.sampler import TreeSampler
from practicum.settings import Collect, Settings, Sft, Synthesize
from practicum.storage import read_problems, write_problems
from practicum.synthesis.generate import synthesize

_SIZES = Synthesize(train=208, validation=26, test=2, novel_share=0)
_COLLECT = Collect(references=208, recovery_share=0, attempts=0, temperature=1, max_turns=2, max_tokens=128)
_SFT = Sft(epochs=1, batch_episodes=8, learning_rate=3e-4, warmup_share=0.1, decay_share=0.5)


class Flagship:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.folder = state_folder() / "benchmarks" / digest(settings.model.name, settings.model.revision)
        self.model = self.folder / "model"

    def environment(self) -> SqlEnvironment:
        return SqlEnvironment(Database(self.folder / "database"), self.settings.environment)

    def problems(self, count: int) -> list[Problem]:
        """Ones that the policy was not trained on."""
        return balanced_order(read_problems(self.folder / "problems.parquet", "validation"), "benchmark")[:count]

    def agent(self, model: Path, environment: SqlEnvironment) -> tuple[Rollouts, Learner]:
        compute = self.settings.compute
        policy = load_policy(model, environment.tools, compute.precision)
        rollouts = Rollouts(policy, environment, TreeSampler(policy, compute.concurrent_episodes))
        return rollouts, Learner(policy, compute.micro_batch_tokens)

    def build(self) -> None:
        if self.model.exists():
            return
        shutil.rmtree(self.folder, ignore_errors=True)
        export_example_data(self.folder / "data")
        database = take_snapshot(self.folder / "data", self.folder / "database")
        problems = synthesize(database, _SIZES, self.settings.environment, seed=0).problems
        write_problems(problems, self.folder / "problems.parquet")
        with self.environment() as environment:
            base = locate(self.settings.model.name, self.settings.model.revision)
            rollouts, learner = self.agent(base, environment)
            episodes = collect(rollouts, environment, [p for p in problems if p.split == "train"], _COLLECT, seed=0)
        train_sft(learner, episodes, _SFT, 0, Checkpoints(self.folder / "checkpoints", "sft", float("inf")))
        learner.policy.export(self.folder / "draft")
        (self.folder / "draft").rename(self.model)
