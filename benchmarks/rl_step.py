"""One RL step of the flagship, 8 problems x 8 rollouts, here and in TRL's GRPOTrainer."""

from functools import partial
from typing import Any

from benchmarks import run
from benchmarks.flagship import POLICY, ensure_policy, held_out_problems, load_agent
from benchmarks.harness import ReusePeer, compare, medians
from benchmarks.steps import ROLLOUTS, TrlSettings, our_step, trl_step
from benchmarks.tables import Measurement
from practicum.learning.learner import Learner
from practicum.project.agents import open_environment
from practicum.settings import Limits, Settings, load_settings

LIMITS = Limits(max_turns=2, max_tokens=128)


def ours(settings: Settings, count: int, repeats: int) -> Measurement:
    problems, agent = held_out_problems(count), load_agent(settings, POLICY, open_environment(settings))
    learner = Learner(agent.policy, settings.compute.micro_batch_tokens)

    def step(seed: int) -> dict[str, float]:
        with open_environment(settings) as agent.environment:  # a new one has no query results cached
            return our_step(learner, lambda: list(agent.sample(problems, LIMITS, 1.0, ROLLOUTS, seed)))

    return medians(map(step, range(repeats)))


def trl(settings: Settings, count: int, peer: TrlSettings, continuous: bool) -> Measurement:
    problems, environment = held_out_problems(count), open_environment(settings).first

    class Episode:
        def reset(self, index: int, **_: Any) -> None:
            self.session = environment.start(problems[index])

        def sql(self, query: str) -> str:
            """Run a query.

            Args:
                query: The query.
            """
            return self.session.call("sql", {"query": query}).text

    def reward(completions: list[Any], environments: list[Episode], **_: Any) -> list[float]:
        grades = (e.session.grade(messages[-1]) for e, messages in zip(environments, completions, strict=True))
        return [grade["correct"] if grade else 0.0 for grade in grades]

    rows = [{"prompt": environment.start(problem).prompt, "index": index} for index, problem in enumerate(problems)]
    limits = {
        "max_completion_length": LIMITS.max_tokens,
        "max_tool_calling_iterations": LIMITS.max_turns - 1,  # each is followed by one more model call
        "use_transformers_continuous_batching": continuous,
    }
    with environment:
        return trl_step(peer, POLICY, rows, limits, reward_funcs=reward, environment_factory=Episode)


def main(
    problems: int = 8,
    repeats: int = 3,
    peer_attention: str | None = None,
    peer_micro_batch: int = 2,
    peer_continuous: bool = False,
    reuse_peer: ReusePeer = False,
) -> None:
    settings = load_settings()
    ensure_policy()
    peer = TrlSettings(peer_attention, peer_micro_batch, settings.compute.precision)
    peers: dict[str, Any] = {"TRL": partial(trl, settings, problems, peer, peer_continuous)}
    compare("rl_step", partial(ours, settings, problems, repeats), peers, reuse_peer)


if __name__ == "__main__":
    run(main)
