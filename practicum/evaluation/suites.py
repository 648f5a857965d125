"""Runs a policy on the held-out problems. Every model gets the same problems, limits and seeds."""

from collections.abc import Iterator, Mapping, Sequence

from practicum.environments.mixture import Mixture
from practicum.hashing import seed_of, shuffled
from practicum.progress import counted, progress
from practicum.records import Episode, Problem, balanced_order, normal_text
from practicum.rollout.episodes import Rollouts
from practicum.settings import Evaluate, Limits, Suite


def run_suites(
    rollouts: Rollouts, problems: Sequence[Problem], config: Evaluate, seed: int, label: str
) -> dict[str, list[Episode]]:
    """`greedy` has one episode for each held-out problem; `sampled` has several for a subset of the test split."""
    held_out = sorted((problem for problem in problems if problem.split != "train"), key=_alphabetical)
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


def named_problems(suites: Mapping[str, Suite], environment: Mixture, made: Sequence[Problem]) -> list[Problem]:
    """Each with its suite's name as its split. A question that the run trains on is left out."""
    trained, problems = {_wording(problem) for problem in made if problem.split == "train"}, []
    for name, suite in suites.items():
        found = environment.questions(suite.file, name, suite.environment)
        found.set_aside.clear()  # those have been announced
        found.put_aside(lambda problem: _wording(problem) in trained, "it is also a training problem")
        found.require_some(suite.file)
        found.announce(suite.file)
        problems += shuffled(found.problems.values(), lambda problem: problem.question, "suite")[: suite.problems]
    return problems


def run_named(
    rollouts: Rollouts,
    problems: Sequence[Problem],
    suites: Mapping[str, Suite],
    config: Evaluate,
    seed: int,
    label: str,
) -> list[Episode]:
    def run(name: str, suite: Suite) -> Iterator[Episode]:
        limits = Limits(max_turns=suite.max_turns or config.max_turns, max_tokens=suite.max_tokens or config.max_tokens)
        own = sorted((problem for problem in problems if problem.split == name), key=_alphabetical)
        return rollouts.sample(own, limits, suite.temperature, suite.samples, seed_of(seed, name))

    runs = (episode for name, suite in suites.items() for episode in run(name, suite))
    return list(counted(runs, label, sum(suites[problem.split].samples for problem in problems)))


def _wording(problem: Problem) -> tuple[str, str, str]:
    return problem.environment, problem.database, normal_text(problem.question)


def _alphabetical(problem: Problem) -> tuple[str, str, str]:
    """Questions that begin alike are then sampled together, and share their tokens."""
    return problem.environment, problem.database, problem.question
