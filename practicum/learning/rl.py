"""One stage of multi-turn GRPO: sample groups, skip the constant ones, update on the rest."""

import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

from practicum.errors import Diverged, PracticumError
from practicum.evaluation.collapse import Row
from practicum.evaluation.statistics import paired_difference
from practicum.hashing import seed_of
from practicum.learning.advantages import evened_out, group_advantages
from practicum.learning.ahead import Ahead
from practicum.learning.checkpoints import Checkpoints
from practicum.learning.loop import Loop, TrainingState
from practicum.learning.losses import ClippedPolicyGradient
from practicum.learning.order import ProblemOrder
from practicum.learning.plan import Plan
from practicum.learning.ranks import AnyLearner
from practicum.learning.samples import Sample, samples_of, without_settled_tail
from practicum.progress import progress
from practicum.records import Episode, Problem, balanced_order
from practicum.rollout.dialogues import Dialogue, Follower
from practicum.rollout.episodes import Rollouts
from practicum.rollout.independent import Independent
from practicum.settings import RlStage

_MAX_SCREENED_PER_NEEDED = 4  # bounds the search for missed problems when the model misses few


@dataclass
class RlState(TrainingState):
    pool: list[str] = field(default_factory=list)
    validations: dict[str, list[float]] = field(default_factory=dict)  # step -> score of each problem
    issued: int = 0  # with a lag: how far into the order of problems sampling has reached
    pending: list[int] = field(default_factory=list)
    dropped: list[int] = field(default_factory=list)

    def clearly_below_best(self, scores: list[float]) -> bool:
        return paired_difference(self.validations[str(self.best_step)], scores).low > 0


@dataclass
class RlTrainer:
    learner: AnyLearner
    rollouts: Rollouts
    config: RlStage
    seed: int
    watch: Callable[[int, list[Episode]], None] = lambda step, episodes: None
    weights: Mapping[str, float] = field(default_factory=dict)  # by environment

    def __post_init__(self) -> None:
        self.plan = Plan(self.config, self.config.steps)
        sampler = self.rollouts.sampler
        self._follower = sampler if isinstance(sampler, Follower) else None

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
        self._send_weights()
        state.pool = state.pool or self._pool(problems, label)
        in_pool = set(state.pool)
        order = ProblemOrder([problem for problem in problems if problem.id in in_pool], self.weights, self.seed)
        validation = balanced_order(validation, "validation")[: config.validation_problems]

        def group_at(place: int) -> list[Dialogue[Episode]]:
            seeds = (seed_of(self.seed, "ahead", place, sample) for sample in range(config.group_size))
            return [self.rollouts.dialogue(order[place], config, config.temperature, seed) for seed in seeds]

        size, sampler, ahead = config.problems_per_step, self.rollouts.sampler, None
        if config.lag:
            assert isinstance(sampler, Independent)
            ahead = Ahead(sampler, group_at, size, config.lag, state)

        def take_step(step: int) -> Row:
            if ahead:
                row = self._step_ahead(ahead, step)
            else:
                row = self.step([order[place] for place in range((step - 1) * size, step * size)], step)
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
        episodes, self.rollouts.environment_seconds = [], 0
        for episode in self.rollouts.sample(problems, config, config.temperature, config.group_size, seed):
            episodes.append(episode)
            self.learner.check()
        row = self._learn_from(episodes, step, started)
        return row | {"sampler_waiting": 1 - row["sampling_seconds"] / row["seconds"]}

    def _step_ahead(self, ahead: Ahead, step: int) -> dict[str, float]:
        sampler, started = self.rollouts.sampler, time.monotonic()
        assert isinstance(sampler, Independent)
        busy = sampler.busy_seconds()
        episodes, row = ahead.take(step, self.learner.check)
        if step == self.plan.steps:
            ahead.abandon()
        row |= self._learn_from(episodes, step, started)
        return row | {"sampler_waiting": max(0, 1 - (sampler.busy_seconds() - busy) / row["seconds"])}

    def _learn_from(self, episodes: list[Episode], step: int, started: float) -> dict[str, float]:
        graded, sampled = _graded(episodes), time.monotonic()
        acting, self.rollouts.environment_seconds = self.rollouts.environment_seconds, 0
        groups = informative_groups(graded)
        self.watch(step, episodes)
        row = {
            "reward": fmean(episode.reward for episode in graded),
            "informative_groups": len(groups) / len({episode.problem_id for episode in episodes}),
            "turns": fmean(len(episode.calls) for episode in graded),
            "tool_errors": fmean(sum(call.tool_errors for call in episode.calls) for episode in graded),
            "faults": len(episodes) - len(graded),
            "sampled_tokens": sum(episode.sampled_tokens for episode in episodes),
            "entropy": -fmean(
                [value for episode in graded for call in episode.calls for value in call.logprobs] or [0]
            ),
        }
        if len(self.weights) > 1:
            for name in sorted({episode.environment for episode in graded}):
                row[f"reward.{name}"] = fmean(episode.reward for episode in graded if episode.environment == name)
        if groups and self._follower and not self.config.lag:
            self._follower.rest()
        row |= self.learn(groups, self.plan.learning_rate(step))
        learned = time.monotonic()
        if groups:
            self._send_weights()
        seconds = time.monotonic() - started
        row |= {
            "environment_seconds": acting,
            "sampling_seconds": sampled - started,
            "sending_seconds": seconds - (learned - started),
        }
        return row | {"seconds": seconds, "learner_waiting": 1 - (learned - sampled) / seconds}

    def _send_weights(self) -> None:
        if self._follower:
            self._follower.follow(self.learner.policy)

    def learn(self, groups: Sequence[list[Sample]], rate: float) -> dict[str, float]:
        config = self.config
        loss = ClippedPolicyGradient(config.clip_low, config.clip_high, config.kl_weight, config.max_weight)
        groups = [[without_settled_tail(sample, config.settled_tail) for sample in group] for group in groups]
        count = min(config.updates_per_step, len(groups))
        parts = [[sample for group in groups[first::count] for sample in group] for first in range(count)]
        if config.max_weight and count > 1:
            olds = iter(self.learner.logprobs([sample for part in parts[1:] for sample in part], config.temperature))
            parts[1:] = [[replace(sample, old_logprobs=next(olds)) for sample in part] for part in parts[1:]]
        results = [self.learner.update(part, loss, rate, config.temperature) for part in parts]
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
    groups = defaultdict(list)
    for group in by_problem.values():
        lowest = min(episode.reward for episode in group)  # where rewards can be negative, giving up must not pay
        advantages = group_advantages([episode.reward if episode.answered else lowest for episode in group])
        if keep_constant or any(advantages):
            samples = [s for pair in zip(group, advantages, strict=True) for s in samples_of(*pair)]
            groups[group[0].environment].append(samples)
    return evened_out(groups)


def _graded(episodes: Sequence[Episode]) -> list[Episode]:
    if graded := [episode for episode in episodes if not episode.fault]:
        return graded
    raise _fault(episodes)


def _fault(episodes: Sequence[Episode]) -> PracticumError:
    cause = next(episode.fault for episode in episodes if episode.fault)
    return PracticumError(f"The environment failed: {cause}. Check the limits under `environments`, then run again.")
