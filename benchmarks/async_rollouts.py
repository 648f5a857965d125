"""Episodes a second when tools take a long-tailed time: each episode at its own pace, against turn-by-turn batching."""

import math
import random
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import islice
from statistics import fmean
from typing import Any

from benchmarks import run
from benchmarks.flagship import POLICY, ensure_policy
from benchmarks.harness import ReusePeer, compare
from benchmarks.tables import Measurement
from practicum.environments.base import Environment, Session, Step
from practicum.policy.model import load_policy
from practicum.project import layout
from practicum.project.agents import open_environment
from practicum.records import Call, Problem, Tool, balanced_order
from practicum.rollout.dialogues import Completion, Dialogue, Request, Sampler, T
from practicum.rollout.episodes import Rollouts
from practicum.rollout.independent import Independent
from practicum.rollout.local import local_sampler
from practicum.rollout.replica import Replica
from practicum.settings import Settings, load_settings
from practicum.storage import read_problems


@dataclass
class Delayed(Environment):
    """Each tool call takes a log-normal time longer, which is the same on both sides."""

    inner: Environment
    median: float
    sigma: float
    most: float

    def __post_init__(self) -> None:
        self.tools: list[Tool] = self.inner.tools
        self.delays: list[float] = []

    def start(self, problem: Problem) -> Session:
        session: Any = self.inner.open(problem)
        respond, rng = session.respond, random.Random(problem.id)

        def late(call: Call) -> Step:
            for _ in call.message.get("tool_calls", []):
                self.delays.append(delay := min(self.most, rng.lognormvariate(math.log(self.median), self.sigma)))
                time.sleep(delay)
            return respond(call)

        session.respond = late
        return session


@dataclass
class TurnByTurn:
    """A batch samples a turn together, on the same sampler as ours, and then runs all its tool calls at once."""

    sampler: Sampler
    batch: int

    def run(self, dialogues: Iterable[Dialogue[T]]) -> Iterator[T]:
        waiting = iter(dialogues)
        with ThreadPoolExecutor(self.batch) as pool:
            while batch := [(dialogue, next(dialogue)) for dialogue in islice(waiting, self.batch)]:
                while batch:
                    replies = self.sampler.run(_one_turn(*pair) for pair in batch)
                    steps = [step.result() for step in [pool.submit(_advance, *reply) for reply in replies]]
                    batch = [(dialogue, step) for dialogue, step in steps if isinstance(step, Request)]
                    yield from (step for _, step in steps if not isinstance(step, Request))


def _one_turn(dialogue: Dialogue[T], request: Request) -> Dialogue[tuple[Dialogue[T], list[int], Completion]]:
    reply = yield request
    return dialogue, request.added + reply.tokens, reply


def _advance(dialogue: Dialogue[Any], context: list[int], reply: Completion) -> tuple[Dialogue[Any], Any]:
    try:
        request = dialogue.send(reply)
    except StopIteration as stop:
        return dialogue, stop.value
    return dialogue, Request(context + request.added, request.max_tokens, 0, request.seed, request.allowed)


def side(settings: Settings, independent: bool, count: int, concurrent: int, latency: Sequence[float]) -> Measurement:
    problems = balanced_order(read_problems(layout.PROBLEMS, "train"), "benchmark")[:count]
    with open_environment(settings) as inner, layout.scratch_folder() as scratch:
        policy, environment = load_policy(POLICY, inner.tools, settings.compute.precision), Delayed(inner, *latency)
        with closing(Replica(policy, concurrent, scratch)) as replica:
            ours, peer = Independent(replica, concurrent), TurnByTurn(local_sampler(policy, concurrent), concurrent)
            agent, started = Rollouts(policy, environment, ours if independent else peer), time.perf_counter()
            episodes = list(agent.sample(problems, settings.evaluate))
            seconds = time.perf_counter() - started
    return {
        "seconds": seconds,
        "episodes_a_second": len(episodes) / seconds,
        "reward": fmean(episode.reward for episode in episodes),
        "tool_calls": len(environment.delays),
        "mean_tool_seconds": fmean(environment.delays),
    }


def main(
    episodes: int = 512,
    concurrent: int = 64,
    median_seconds: float = 0.5,
    sigma: float = 1.5,
    most_seconds: float = 30,
    reuse_peer: ReusePeer = False,
) -> None:
    ensure_policy()
    work = episodes, concurrent, (median_seconds, sigma, most_seconds)
    ours, peer = (partial(side, load_settings(), independent, *work) for independent in (True, False))
    compare("async_rollouts", ours, {"turn by turn": peer}, reuse_peer)


if __name__ == "__main__":
    run(main)
