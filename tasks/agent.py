"""Puts one of the project's models in the project's environment."""

from pathlib import Path

from practicum.environments.base import Environment
from practicum.environments.sql.environment import SqlEnvironment
from practicum.policy.model import load_policy
from practicum.project import layout
from practicum.rollout.episodes import Rollouts
from practicum.rollout.sampler import TreeSampler
from practicum.settings import Settings


def open_environment(settings: Settings) -> SqlEnvironment:
    return SqlEnvironment(layout.DATABASE, settings.environment)


def load_agent(settings: Settings, folder: Path, environment: Environment) -> Rollouts:
    policy = load_policy(folder, environment.tools, settings.compute.precision)
    return Rollouts(policy, environment, TreeSampler(policy, settings.compute.concurrent_episodes))
