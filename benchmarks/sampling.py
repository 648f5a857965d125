"""Greedy multi-turn evaluation episodes, sampled here, by transformers' `generate` and by a vLLM server."""

from functools import partial
from statistics import fmean
from typing import Any

from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks import floor, run
from benchmarks.flagship import POLICY, ensure_policy, held_out_problems, load_agent
from benchmarks.harness import ReusePeer, compare, medians, timed
from benchmarks.peer_samplers import GenerateSampler, ServerSampler, vllm_server
from benchmarks.tables import Measurement
from practicum.learning.samples import samples_of
from practicum.learning.shares import distinct_tokens
from practicum.policy.chat import Chat
from practicum.policy.hardware import best_device, budget_for, compute_dtype, keep_freed_memory
from practicum.policy.model import Policy, load_speaker
from practicum.project import layout
from practicum.project.agents import open_environment
from practicum.records import Episode
from practicum.rollout.episodes import Rollouts
from practicum.rollout.vllm.process import install
from practicum.settings import Settings, load_settings


def evaluate(settings: Settings, agent: Rollouts, count: int) -> tuple[dict[str, float], list[Episode]]:
    problems, measured = sorted(held_out_problems(count), key=lambda problem: problem.question), dict[str, float]()
    with open_environment(settings) as agent.environment, timed(measured):
        episodes = list(agent.sample(problems, settings.evaluate))
    return measured | {
        "reward": fmean(episode.reward for episode in episodes),
        "sampled_tokens": sum(episode.sampled_tokens for episode in episodes),
        "model_calls": sum(len(episode.calls) for episode in episodes),
    }, episodes


def ours(settings: Settings, count: int, repeats: int) -> Measurement:
    agent = load_agent(settings, POLICY, open_environment(settings))
    runs = [evaluate(settings, agent, count) for _ in range(repeats)]
    samples = [sample for episode in runs[0][1] for sample in samples_of(episode)]
    least = floor.sampling_floor(agent.policy.model, agent.policy.dtype, samples)
    work = {"distinct_tokens": distinct_tokens(samples), "floor_seconds": least}
    return medians(measured for measured, _ in runs) | work | floor.rates(agent.policy.dtype)


def transformers(settings: Settings, count: int, attention: str, batch: int) -> Measurement:
    keep_freed_memory()
    policy = _stock_policy(settings, attention)
    agent = Rollouts(policy, open_environment(settings), GenerateSampler(policy.model, policy.chat.end_of_turn, batch))
    return evaluate(settings, agent, count)[0] | {"attention": attention, "batch": batch}


def vllm(settings: Settings, count: int) -> Measurement:
    environment, concurrent = open_environment(settings), settings.compute.concurrent_episodes
    speaker = load_speaker(POLICY, environment.tools)
    with vllm_server(settings, POLICY, speaker) as client:
        agent = Rollouts(speaker, environment, ServerSampler(client, speaker.chat.end_of_turn, concurrent))
        return evaluate(settings, agent, count)[0] | {"batch": concurrent}


def _stock_policy(settings: Settings, attention: str) -> Policy:
    dtype = compute_dtype(settings.compute.precision, best_device())
    model: Any = AutoModelForCausalLM.from_pretrained(POLICY, attn_implementation=attention, dtype=dtype)
    chat = Chat(AutoTokenizer.from_pretrained(POLICY), open_environment(settings).tools)
    return Policy(model.to(best_device()), chat, dtype, budget_for(model, dtype))


def main(
    problems: int = 130,
    repeats: int = 3,
    peer_attention: str = "sdpa",
    peer_batch: int = 16,
    reuse_peer: ReusePeer = False,
) -> None:
    settings = load_settings()
    ensure_policy()
    if not (settings.vllm.environment or (folder := layout.vllm_home() / "environment").exists()):
        install(folder, for_cpu=best_device().type == "cpu")
    # `generate` cannot hold names to the schema, so no side does.
    free = settings.environments["sql"].model_copy(update={"names": "free"})
    settings = settings.model_copy(update={"environments": {"sql": free}})
    peers: dict[str, Any] = {
        "vLLM": partial(vllm, settings, problems),
        "transformers": partial(transformers, settings, problems, peer_attention, peer_batch),
    }
    compare("sampling", partial(ours, settings, problems, repeats), peers, reuse_peer)


if __name__ == "__main__":
    run(main)
