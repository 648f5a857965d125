"""The benchmarks' workload: the project's own problems, and its SFT model as a half-trained policy."""

import os
import subprocess
import sys
from pathlib import Path

from practicum.environments.base import Environment
from practicum.policy.model import Policy, load_policy
from practicum.project import layout
from practicum.records import Problem, balanced_order
from practicum.rollout.episodes import Rollouts
from practicum.rollout.local import local_sampler
from practicum.settings import Settings
from practicum.storage import read_problems

POLICY = layout.MODELS / "sft"


def dvc(*arguments: str) -> None:
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(["dvc", *arguments], env=os.environ | {"PATH": path}, stdout=sys.stderr, check=True)


def ensure_policy() -> None:
    if not POLICY.exists():
        dvc("repro", "sft")


def load_agent(settings: Settings, folder: Path, environment: Environment) -> Rollouts[Policy]:
    policy = load_policy(folder, environment.tools, settings.compute.precision)
    return Rollouts(policy, environment, local_sampler(policy, settings.compute.concurrent_episodes))


def held_out_problems(count: int) -> list[Problem]:
    return balanced_order(read_problems(layout.PROBLEMS, "validation"), "benchmark")[:count]
