"""One RL step with little to share: GSM8K prompts, no tools, long replies from the base model. The peer is TRL."""

import json
import re
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from transformers import AutoTokenizer

from benchmarks import run
from benchmarks.flagship import ensure_policy, load_agent
from benchmarks.harness import ReusePeer, compare, medians
from benchmarks.steps import TrlSettings, converse, our_step, trl_step
from benchmarks.tables import Measurement
from practicum.errors import PracticumError
from practicum.learning.learner import Learner
from practicum.policy.source import locate
from practicum.project.agents import open_environment
from practicum.records import Episode
from practicum.settings import Settings, load_settings

MAX_TOKENS = 256
Answers = dict[str, str]  # by question


def read_gsm8k(file: Path, count: int) -> Answers:
    if not file.is_file():
        raise PracticumError(f"There is no {file}. Give --data GSM8K's train.jsonl, from openai/grade-school-math.")
    rows = map(json.loads, file.read_text(encoding="utf-8").splitlines()[:count])
    return {row["question"]: row["answer"].rpartition("#### ")[2].replace(",", "") for row in rows}


def correct(reply: str, answer: str) -> float:
    return float(re.findall(r"\d+", reply.replace(",", ""))[-1:] == [answer])


def ours(settings: Settings, folder: Path, answers: Answers, repeats: int) -> Measurement:
    agent, stock = load_agent(settings, folder, open_environment(settings)), AutoTokenizer.from_pretrained(folder)
    learner = Learner(agent.policy, settings.compute.micro_batch_tokens)

    def play(seed: int) -> list[Episode]:
        render = partial(stock.apply_chat_template, add_generation_prompt=True, return_dict=False)
        prompts: dict[str, Any] = {text: [render([{"role": "user", "content": text}])] for text in answers}
        episodes = converse(agent.sampler, prompts, MAX_TOKENS, seed)
        for episode in episodes:
            reply = str(stock.decode(episode.calls[0].tokens, skip_special_tokens=True))
            episode.rewards = {"correct": correct(reply, answers[episode.problem_id])}
        return episodes

    return medians(our_step(learner, partial(play, seed)) for seed in range(repeats))


def trl(folder: Path, answers: Answers, peer: TrlSettings, continuous: bool) -> Measurement:
    def reward(completions: list[Any], answer: list[str], **_: Any) -> list[float]:
        return [correct(reply[-1]["content"], each) for reply, each in zip(completions, answer, strict=True)]

    rows = [{"prompt": [{"role": "user", "content": text}], "answer": answer} for text, answer in answers.items()]
    limits = {"max_completion_length": MAX_TOKENS, "use_transformers_continuous_batching": continuous}
    return trl_step(peer, folder, rows, limits, reward_funcs=reward)


def main(
    data: Annotated[Path, typer.Option(envvar="GSM8K")] = Path("../shared/data/gsm8k/train.jsonl"),
    problems: int = 8,
    repeats: int = 3,
    peer_attention: str | None = None,
    peer_micro_batch: int = 2,
    peer_continuous: bool = False,
    reuse_peer: ReusePeer = False,
) -> None:
    settings, chosen = load_settings(), read_gsm8k(data, problems)
    ensure_policy()
    folder = locate(settings.model.name, settings.model.revision)
    peer = TrlSettings(peer_attention, peer_micro_batch, settings.compute.precision)
    peers: dict[str, Any] = {"TRL": partial(trl, folder, chosen, peer, peer_continuous)}
    compare("rl_step_unshared", partial(ours, settings, folder, chosen, repeats), peers, reuse_peer)


if __name__ == "__main__":
    run(main)
