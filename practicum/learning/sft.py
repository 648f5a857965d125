"""Cold-start SFT. The loss covers the agent's own tokens, except turns that drew a tool error."""

import math
import time
from collections.abc import Callable, Sequence
from functools import lru_cache
from statistics import fmean

from practicum.errors import Diverged, PracticumError
from practicum.evaluation.collapse import Row
from practicum.hashing import shuffled
from practicum.learning.checkpoints import Checkpoints
from practicum.learning.learner import Learner
from practicum.learning.loop import Loop, TrainingState
from practicum.learning.losses import likelihood
from practicum.learning.plan import Plan
from practicum.learning.samples import Sample, samples_of
from practicum.records import Episode
from practicum.settings import Sft

_REVIEWS = 5  # of the mean loss, in the stage's own steps
_DIVERGED_NATS = 2  # above the best review's loss


def train_sft(
    learner: Learner,
    episodes: Sequence[Episode],
    config: Sft,
    seed: int,
    checkpoints: Checkpoints,
    log: Callable[[Row], None] = lambda row: None,
) -> TrainingState:
    examples = [(episode.id, samples_of(episode, trained=lambda call: not call.tool_errors)) for episode in episodes]
    examples = [(name, samples) for name, samples in examples if samples]
    if not examples:
        raise PracticumError("No curated episode has a token to train on. Raise collect.references.")
    per_epoch = math.ceil(len(examples) / config.batch_episodes)
    plan = Plan(config, config.epochs * per_epoch)
    loop, window = Loop(learner, plan, checkpoints, log, "sft"), math.ceil(plan.ends[0] / _REVIEWS)
    state = TrainingState(**checkpoints.restore(learner, plan))

    @lru_cache(maxsize=1)
    def order(epoch: int) -> list[tuple[str, list[Sample]]]:
        return shuffled(examples, lambda example: example[0], seed, epoch)

    def take_step(step: int) -> Row:
        started = time.monotonic()
        epoch, index = divmod(step - 1, per_epoch)
        batch = [sample for _, samples in order(epoch)[index::per_epoch] for sample in samples]
        row = learner.update(batch, likelihood, plan.learning_rate(step))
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
