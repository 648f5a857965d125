"""One stage of multi-turn GRPO: sample groups, skip the constant ones, update on the rest."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count, islice
from statistics import fmean

from practicum.errors import Diverged, PracticumError
from practicum.evaluation.collapse import Row
from practicum.evaluation.statistics import paired_difference
from practicum.hashing import seed_of
from practicum.learning.advantages import group_advantages
from practicum.learning.checkpoints import Checkpoints
from practicum.learning.learner import Learner
from practicum.learning.loop import Loop, TrainingState
from practicum.learning.losses import ClippedPolicyGradient
from practicum.learning.plan import Plan
from practicum.learning.samples import Sample, samples_of, without_settled_tail
from practicum.progress import progress
from practicum.records import Episode, Problem, balanced_order
from practicum.rollout.episodes import Rollouts
from practicum.settings import RlStage

_MAX_SCREENED_PER_NEEDED = 4  # bounds the search for missed problems when the model misses few


@dataclass
class RlState(TrainingState):
    pool: list[str] = field(default_factory=list)
    validations: dict[str, list[float]] = field(default_factory=dict)  # step -> score of each problem

    def clearly_below_best(self, scores: list[float]) -> bool:
        return paired_difference(self.validations[str(self.best_step)], scores).low > 0


@dataclass
class RlTrainer:
    learner: Learner
    rollouts: Rollouts
    config: RlStage
    seed: int
    watch: Callable[[int, list[Episode]], None] = lambda step, episodes: None

    def __post_init__(self) -> None:
        self.plan = Plan(self.config, self.config.steps)

    def train(
        self,
        problems: Sequence[Problem],
        validation: Sequence[Problem],
        checkpoints: Checkpoints,
        log: Callable[[Row], None] = lambda row: None,
        label: str = "rl",
    ) -> RlState:
        """Leaves the policy at its last step, unless an earlier one validated clearly better."""
        config, loop = self.config, Loop(self.learner, self.plan, checkpoints, log, label)
        state = RlState(**checkpoints.restore(self.learner, self.plan))
        state.pool = state.pool or self._pool(problems, label)
        in_pool = set(state.pool)
        pool = [problem for problem in problems if problem.id in in_pool]
        upcoming = islice(self._epochs(pool), len(state.history) * config.problems_per_step, None)
        validation = balanced_order(validation, "validation")[: config.validation_problems]

        def take_step(step: int) -> Row:
            row = self.step(list(islice(upcoming, config.problems_per_step)), step)
            if step % config.validate_every == 0 or step in self.plan.ends:
                row["validation"] = self._validate(validation, step, state, loop)
            return row

        loop.run(state, take_step, "reward")
        if state.clearly_below_best(state.validations[str(state.kept_step)]):
            loop.return_to_best(state)
        return state

    def step(self, problems: Sequence[Problem], step: int) -> dict[str, float]:
        """`step` counts from 1."""
        config, started = self.config, time.monotonic()
        problems = list({problem.id: problem for problem in problems}.values())  # a small pool can come round twice
        seed = seed_of(self.seed, step)
        episodes = list(self.rollouts.sample(problems, config, config.temperature, config.group_size, seed))
        graded = _graded(episodes)
        sampled = time.monotonic()
        groups = informative_groups(graded)
        self.watch(step, episodes)
        row = {
            "reward": fmean(episode.reward for episode in graded),
            "informative_groups": len(groups) / len(problems),
            "turns": fmean(len(episode.calls) for episode in graded),
            "tool_errors": fmean(sum(call.tool_errors for call in episode.calls) for episode in graded),
            "faults": len(episodes) - len(graded),
            "sampled_tokens": sum(episode.sampled_tokens for episode in episodes),
            "entropy": -fmean(value for episode in graded for call in episode.calls for value in call.logprobs),
        }
        row |= self.learn(groups, self.plan.learning_rate(step))
        return row | {"sampling_seconds": sampled - started, "seconds": time.monotonic() - started}

    def learn(self, groups: Sequence[list[Sample]], rate: float) -> dict[str, float]:
        config = self.config
        loss = ClippedPolicyGradient(config.clip_low, config.clip_high, config.kl_weight)
        groups = [[without_settled_tail(sample, config.settled_tail) for sample in group] for group in groups]
        parts = [groups[first :: config.updates_per_step] for first in range(min(config.updates_per_step, len(groups)))]
        results = [
            self.learner.update([sample for group in part for sample in group], loss, rate, config.temperature)
            for part in parts
        ]
        if not results:
            return {}
        means = {name: fmean(result[name] for result in results) for name in results[0]}
        distinct = sum(result["distinct_tokens"] for result in results)
        # Only the first update sees the weights that sampled.
        return means | {"sampler_gap": results[0]["sampler_gap"], "distinct_tokens": distinct}

    def _pool(self, problems: Sequence[Problem], label: str) -> list[str]:
        everything = [problem.id for problem in problems]
        if self.config.pool == "all":
            return everything
        needed = self.config.steps * self.config.problems_per_step
        candidates = balanced_order(problems, self.seed, "screen")[: needed * _MAX_SCREENED_PER_NEEDED]
        missed: list[str] = []
        with progress(f"{label}: finding missed problems", needed) as advance:
            while candidates and len(missed) < needed:
                size = max(needed - len(missed), 32)
                batch, candidates = candidates[:size], candidates[size:]
                for episode in _graded(list(self.rollouts.sample(batch, self.config))):
                    if not episode.solved and len(missed) < needed:
                        missed.append(episode.problem_id)
                        advance()
        return missed or everything

    def _epochs(self, pool: Sequence[Problem]) -> Iterator[Problem]:
        for epoch in count():
            yield from balanced_order(pool, self.seed, epoch)

    def _validate(self, problems: Sequence[Problem], step: int, state: RlState, loop: Loop) -> float:
        episodes = list(self.rollouts.sample(problems, self.config))
        if len(_graded(episodes)) < len(episodes):
            raise _fault(episodes)
        scores = [float(episode.solved) for episode in sorted(episodes, key=lambda episode: episode.problem_id)]
        if sum(scores) >= sum(state.validations.get(str(state.best_step), [])):
            loop.mark_best(state, step)
        elif all(map(state.clearly_below_best, (scores, [*state.validations.values()][-1]))):
            raise Diverged(f"two validations in a row were clearly worse than that of step {state.best_step}")
        state.validations[str(step)] = scores
        return fmean(scores)


def informative_groups(episodes: Sequence[Episode], keep_constant: bool = False) -> list[list[Sample]]:
    """The samples of each problem whose rollouts got different rewards."""
    by_problem = defaultdict(list)
    for episode in sorted(episodes, key=lambda episode: (episode.problem_id, episode.seed)):
        by_problem[episode.problem_id].append(episode)
    groups = []
    for group in by_problem.values():
        advantages = group_advantages([episode.reward for episode in group])
        if keep_constant or any(advantages):
            groups.append([s for pair in zip(group, advantages, strict=True) for s in samples_of(*pair)])
    return groups


def _graded(episodes: Sequence[Episode]) -> list[Episode]:
    if graded := [episode for episode in episodes if not episode.fault]:
        return graded
    raise _fault(episodes)


def _fault(episodes: Sequence[Episode]) -> PracticumError:
    cause = next(episode.fault for episode in episodes if episode.fault)
    return PracticumError(f"The environment failed: {cause}. Check the limits under `environment`, then run again.")
