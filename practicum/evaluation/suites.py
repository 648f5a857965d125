"""Runs a policy on the held-out problems. Every model gets the same problems, limits and seeds."""

from collections.abc import Sequence

from practicum.hashing import seed_of
from practicum.progress import progress
from practicum.records import Episode, Problem, balanced_order
from practicum.rollout.episodes import Rollouts
from practicum.settings import Evaluate


def run_suites(
    rollouts: Rollouts, problems: Sequence[Problem], config: Evaluate, seed: int, label: str
) -> dict[str, list[Episode]]:
    """`greedy` has one episode for each held-out problem; `sampled` has several for a subset of the test split."""
    # In alphabetical order, questions that begin alike are sampled together and share their tokens.
    held_out = sorted(
        (problem for problem in problems if problem.split != "train"), key=lambda p: (p.database, p.question)
    )
    subset = balanced_order((p for p in held_out if p.split == "test"), "pass@k")[: config.pass_at_k_problems]
    runs = {
        "greedy": rollouts.sample(held_out, config),
        "sampled": rollouts.sample(
            subset, config, config.temperature, config.pass_at_k_samples, seed_of(seed, "pass@k")
        ),
    }
    episodes: dict[str, list[Episode]] = {name: [] for name in runs}
    with progress(label, len(held_out) + len(subset) * config.pass_at_k_samples) as advance:
        for name, run in runs.items():
            for episode in run:
                episodes[name].append(episode)
                advance()
    return episodes
