"""Gymnasium-style text environments: each of the agent's turns is an action, and each observation the user's reply."""

import json
import random
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import Field

from practicum.environments.base import Generated, Session
from practicum.environments.catalog import load, require
from practicum.environments.messages import Draft
from practicum.records import Message, Problem
from practicum.sections import Section
from practicum.settings import Data

_TRIALS = 40


class SeededOptions(Section):
    instructions: str | None = Field(default=None, description="A system message.")
    solved_at: float = Field(default=1, description="A problem is solved if its rewards add up to at least this.")


class GymOptions(SeededOptions):
    env: str = Field(min_length=1, description="A registered id, or a class or function as FILE.py:NAME.")
    arguments: dict[str, Any] = Field(default={}, description="What it is made with.")


class SeededSession(Session):
    """Of an outside environment, which is reset with a seed and rewards each step."""

    def __init__(self, options: SeededOptions, observation: Any) -> None:
        self.prompt = [{"role": "system", "content": options.instructions}] if options.instructions else []
        self.prompt.append({"role": "user", "content": as_text(observation)})
        self._solved_at, self.earned, self.verdict = options.solved_at, 0.0, None

    def grade(self, final: Message) -> dict[str, float]:
        solved = self.earned >= self._solved_at if self.verdict is None else self.verdict
        return {"correct": float(solved), "total": self.earned}


class SeededEnvironment(Generated):
    def draft(self, rng: random.Random) -> Draft:
        """Problems that start alike share a split, unless there are few starts: they then differ by what is hidden."""
        first = self._opening(seed := rng.randrange(2**31))
        return Draft(f"{first} (seed {seed})", {"seed": seed}, family=seed if self._few_openings else first)

    @cached_property
    def _few_openings(self) -> bool:
        return len({self._opening(seed) for seed in range(_TRIALS)}) <= _TRIALS // 2

    def _opening(self, seed: int) -> str:
        (session := self.start(Draft("", {"seed": seed}).problem("", ""))).close()
        return str(session.prompt[-1]["content"])


class GymSession(SeededSession):
    can_resume = False

    def __init__(self, options: GymOptions, seed: int) -> None:
        if ":" in options.env:
            self._env = load(options.env)(**options.arguments)
        else:
            import gymnasium

            self._env = gymnasium.make(options.env, **options.arguments)
        super().__init__(options, self._env.reset(seed=seed)[0])

    def reply(self, message: Message) -> str | None:
        observation, reward, terminated, truncated, info = self._env.step(message["content"].strip())
        self.earned += float(reward)
        self.verdict = info.get("is_success", info.get("success", self.verdict))
        return None if terminated or truncated else as_text(observation)

    def close(self) -> None:
        getattr(self._env, "close", lambda: None)()


class GymEnvironment(SeededEnvironment):
    Options = GymOptions

    @classmethod
    def check_inputs(cls, options: GymOptions, data: Data) -> list[Path | str]:
        if ":" not in options.env:
            require("gymnasium", "gymnasium")
        return [options.env] * (":" in options.env)

    def start(self, problem: Problem) -> Session:
        return GymSession(self.options, problem.reference["seed"])


def as_text(observation: Any) -> str:
    if isinstance(observation, dict) and len(observation) == 1:
        (observation,) = observation.values()
    return observation if isinstance(observation, str) else json.dumps(observation, ensure_ascii=False, default=str)
