"""Episodes to curate for SFT: reference solutions, recoveries from an error, and the model's own attempts."""

from collections.abc import Sequence

from practicum.environments.base import Demonstrator
from practicum.hashing import fraction_of, seed_of
from practicum.progress import progress
from practicum.records import Episode, Origin, Problem, balanced_order
from practicum.rollout.episodes import Rollouts
from practicum.settings import Collect


def collect(
    rollouts: Rollouts, demonstrator: Demonstrator, problems: Sequence[Problem], config: Collect, seed: int
) -> list[Episode]:
    ordered = balanced_order(problems, seed, "collect")
    demonstrated, attempted = ordered[: config.references], ordered[::-1][: config.attempts]
    episodes = []
    with progress("collect", len(demonstrated) + len(attempted)) as advance:
        for problem in demonstrated:
            recovers = fraction_of(seed, problem.id, "recovery") < config.recovery_share
            plain = demonstrator.demonstrate(problem, None)
            turns = demonstrator.demonstrate(problem, seed_of(seed, problem.id)) if recovers else plain
            episodes.append(
                rollouts.script(problem, turns, config, Origin.REFERENCE if turns == plain else Origin.EDITED)
            )
            advance()
        for episode in rollouts.sample(attempted, config, config.temperature, seed=seed_of(seed, "collect")):
            episodes.append(episode)
            advance()
    return episodes
