"""One pass over the curated episodes, here and in TRL's SFTTrainer: the same tokens, labels, order and rate."""

import tempfile
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks import floor, run
from benchmarks.flagship import ensure_policy
from benchmarks.harness import ReusePeer, compare, medians
from benchmarks.steps import TrlSettings
from benchmarks.tables import Measurement
from practicum.hashing import shuffled
from practicum.learning.learner import Learner
from practicum.learning.losses import likelihood
from practicum.learning.samples import Sample
from practicum.learning.sft import trained_samples
from practicum.learning.shares import distinct_tokens
from practicum.policy.model import load_policy
from practicum.policy.source import locate
from practicum.project import layout
from practicum.records import Tool
from practicum.settings import Settings, load_settings
from practicum.storage import read_episodes

BATCH, RATE = 8, 1e-4


def ours(settings: Settings, folder: Path, tools: list[Tool], samples: list[Sample], repeats: int) -> Measurement:
    batches = [samples[start : start + BATCH] for start in range(0, len(samples), BATCH)]

    def one_pass() -> dict[str, float]:
        policy = load_policy(folder, tools, settings.compute.precision)
        learner, started = Learner(policy, settings.compute.micro_batch_tokens), floor.now()
        rows = [learner.update(batch, likelihood, RATE) for batch in batches]
        return {
            "seconds": floor.now() - started,
            **_losses(rows),
            "tokens": sum(len(sample.tokens) for sample in samples),
            "distinct_tokens": sum(map(distinct_tokens, batches)),
            "floor_seconds": sum(floor.update_floor(policy.model, policy.dtype, batch) for batch in batches),
        } | floor.rates(policy.dtype)

    return medians(one_pass() for _ in range(repeats))


def trl(folder: Path, samples: list[Sample], peer: TrlSettings, padding_free: bool) -> Measurement:
    from trl.trainer.sft_config import SFTConfig
    from trl.trainer.sft_trainer import SFTTrainer

    rows = [
        {"input_ids": s.tokens, "labels": [token if at in s.targets else -100 for at, token in enumerate(s.tokens)]}
        for s in samples
    ]
    with tempfile.TemporaryDirectory() as scratch:
        config = SFTConfig(
            num_train_epochs=1,
            learning_rate=RATE,
            lr_scheduler_type="constant",
            adam_beta2=0.99,
            train_sampling_strategy="sequential",
            max_length=None,
            padding_free=padding_free,
            **peer.arguments(scratch, BATCH),
        )
        log, measured = peer.train(SFTTrainer, folder, rows, args=config)
    steps = [row for row in log if "loss" in row]
    return measured | _losses(steps) | {"tokens": steps[-1]["num_tokens"], "padding_free": padding_free}


def _losses(steps: list[dict[str, float]]) -> dict[str, float]:
    return {"first_loss": steps[0]["loss"], "mean_loss": fmean(step["loss"] for step in steps)}


def main(
    episodes: int | None = None,
    repeats: int = 3,
    peer_attention: str | None = None,
    peer_micro_batch: int = 2,
    peer_padding_free: bool = False,
    reuse_peer: ReusePeer = False,
) -> None:
    settings = load_settings()
    ensure_policy()
    curated = shuffled(read_episodes(layout.CURATED / "episodes.parquet"), lambda episode: episode.id)
    samples = [s for e in islice(curated, episodes) for s in trained_samples(e, 1)]
    folder = locate(settings.model.name, settings.model.revision)
    peer = TrlSettings(peer_attention, peer_micro_batch, settings.compute.precision)
    peers: dict[str, Any] = {"TRL": partial(trl, folder, samples, peer, peer_padding_free)}
    compare("sft", partial(ours, settings, folder, curated[0].tools, samples, repeats), peers, reuse_peer)


if __name__ == "__main__":
    run(main)
