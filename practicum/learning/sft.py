"""Cold-start SFT. The loss covers the agent's own tokens, except turns that drew a tool error."""

import math
import time
from collections.abc import Callable, Sequence

from practicum.errors import PracticumError
from practicum.hashing import shuffled
from practicum.learning.checkpoints import Checkpoints
from practicum.learning.learner import History, Learner, learning_rate
from practicum.learning.losses import likelihood
from practicum.learning.samples import samples_of
from practicum.progress import progress
from practicum.records import Episode
from practicum.settings import Sft


def train_sft(
    learner: Learner,
    episodes: Sequence[Episode],
    config: Sft,
    seed: int,
    checkpoints: Checkpoints,
    log: Callable[[dict[str, float]], None] = lambda row: None,
) -> History:
    """Returns a row of metrics for each step."""
    examples = [(episode.id, samples_of(episode, trained=lambda call: not call.tool_errors)) for episode in episodes]
    examples = [(name, samples) for name, samples in examples if samples]
    if not examples:
        raise PracticumError("No curated episode has a token to train on. Raise collect.references.")
    per_epoch = math.ceil(len(examples) / config.batch_episodes)
    steps = config.epochs * per_epoch
    history: History = checkpoints.restore(learner).get("history", [])
    order: list = []
    with progress("sft", steps, len(history)) as advance:
        for step in range(len(history), steps):
            started = time.monotonic()
            epoch, index = divmod(step, per_epoch)
            if index == 0 or not order:
                order = shuffled(examples, lambda example: example[0], seed, epoch)
            batch = [sample for _, samples in order[index::per_epoch] for sample in samples]
            rate = learning_rate(config, step, steps)
            row = {"step": step + 1, "learning_rate": rate, **learner.update(batch, likelihood, rate)}
            history.append(row | {"seconds": time.monotonic() - started})
            log(history[-1])
            checkpoints.save_if_due(learner, step + 1, {"history": history})
            advance(f"loss {row['loss']:.3f}")
    return history
