"""SFT. The loss covers the agent's own tokens, except turns that drew a tool error and most bare closing turns."""

import math
import time
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import pairwise
from statistics import fmean

from practicum.errors import Diverged, PracticumError
from practicum.evaluation.collapse import Row
from practicum.hashing import fraction_of, shuffled
from practicum.learning.checkpoints import Checkpoints
from practicum.learning.loop import Loop, TrainingState
from practicum.learning.losses import likelihood
from practicum.learning.plan import Plan
from practicum.learning.ranks import AnyLearner
from practicum.learning.samples import Sample, samples_of
from practicum.records import Episode
from practicum.settings import Sft

_REVIEWS = 5  # of the mean loss, in the stage's own steps
_DIVERGED_NATS = 2  # above the best review's loss


def trained_samples(episode: Episode, closing_share: float) -> list[Sample]:
    """A one-word closing turn is learned from a few episodes, and the tool result before it is costly to compute."""
    last = episode.calls[-1]
    bare = (
        episode.problem_id
        and len(episode.calls) > 1
        and not last.message.get("tool_calls")
        and len(last.message["content"].split()) == 1
    )
    skipped = last if bare and fraction_of(episode.id, "closing") >= closing_share else None
    return samples_of(episode, trained=lambda call: not call.tool_errors and call is not skipped)


def train_sft(
    learner: AnyLearner,
    episodes: Sequence[Episode],
    config: Sft,
    seed: int,
    checkpoints: Checkpoints,
    log: Callable[[Row], None] = lambda row: None,
) -> TrainingState:
    examples = [
        (f"{episode.id} {copy}", episode.prompt[0]["content"] if len(episode.prompt) > 1 else "", samples)
        for episode in episodes
        if (samples := trained_samples(episode, config.closing_share))
        for copy in range(config.long_repeats if len(episode.calls) >= config.long_turns else 1)
    ]
    if not examples:
        raise PracticumError("No curated episode has a token to train on. Raise collect.references.")
    per_epoch = math.ceil(len(examples) / config.batch_episodes)
    plan = Plan(config, config.epochs * per_epoch)
    loop, window = Loop(learner, plan, checkpoints, log, "sft"), math.ceil(plan.ends[0] / _REVIEWS)
    state = TrainingState(**checkpoints.restore(learner, plan))

    @lru_cache(maxsize=1)
    def batches(epoch: int) -> list[list[Sample]]:
        """Episodes that open with the same message go together, so that a batch computes it once."""
        order = shuffled(examples, lambda example: example[0], seed, epoch)
        order.sort(key=lambda example: example[1])
        ends = [len(order) * index // per_epoch for index in range(per_epoch + 1)]
        spans = shuffled(pairwise(ends), lambda span: span, seed, epoch)
        return [[sample for *_, samples in order[start:end] for sample in samples] for start, end in spans]

    def take_step(step: int) -> Row:
        started = time.monotonic()
        epoch, index = divmod(step - 1, per_epoch)
        row = learner.update(batches(epoch)[index], likelihood, plan.learning_rate(step))
        if step % window == 0:
            losses = [earlier["loss"] for earlier in (*state.history, row)]
            best = fmean(losses[state.best_step - window : state.best_step] or [math.inf])
            if (recent := fmean(losses[-window:])) > best + _DIVERGED_NATS:
                raise Diverged(f"the loss rose from {best:.2f} to {recent:.2f}")
            if recent <= best:
                loop.mark_best(state, step)
        return row | {"seconds": time.monotonic() - started}

    loop.run(state, take_step, "loss")
    return state
