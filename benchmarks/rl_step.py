"""One RL step, 8 problems x 8 rollouts, here and in TRL's GRPOTrainer. Both sides train on every episode."""

import json
import multiprocessing
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import typer
from rich.console import Console
from rich.table import Table

from benchmarks.flagship import POLICY, ensure_policy, held_out_problems
from practicum.learning.learner import Learner
from practicum.learning.losses import ClippedPolicyGradient
from practicum.learning.rl import informative_groups
from practicum.policy.hardware import best_device, compute_dtype, keep_freed_memory
from practicum.settings import Limits, Settings, load_settings
from tasks.agent import load_agent, open_environment

PROBLEMS, ROLLOUTS = 8, 8
LIMITS = Limits(max_turns=2, max_tokens=128)
RATE = 1e-6  # small, so that our repeats all see nearly the same policy
Measurement = dict[str, float]


def ours(settings: Settings, repeats: int) -> Measurement:
    steps = []
    problems = held_out_problems(PROBLEMS)
    rollouts = load_agent(settings, POLICY, open_environment(settings))
    learner = Learner(rollouts.policy, settings.compute.micro_batch_tokens)
    for seed in range(repeats):
        with open_environment(settings) as rollouts.environment:  # a new one has no query results cached
            started = time.perf_counter()
            episodes = list(rollouts.sample(problems, LIMITS, 1.0, ROLLOUTS, seed))
            samples = [sample for group in informative_groups(episodes, keep_constant=True) for sample in group]
            learner.update(samples, ClippedPolicyGradient(0.2, 0.28), RATE)
            steps.append(
                {
                    "seconds": time.perf_counter() - started,
                    "reward": statistics.fmean(episode.reward for episode in episodes),
                    "sampled_tokens": sum(episode.sampled_tokens for episode in episodes),
                    "prompt_tokens": sum(len(episode.calls[0].added) for episode in episodes),
                }
            )
    return {name: statistics.median(step[name] for step in steps) for name in steps[0]} | _peak_memory()


def trl(settings: Settings, attention: str, micro_batch: int) -> Measurement:
    import torch
    from datasets import Dataset
    from transformers import AutoModelForCausalLM, AutoTokenizer, PrinterCallback, TrainerCallback
    from trl.trainer.grpo_config import GRPOConfig
    from trl.trainer.grpo_trainer import GRPOTrainer

    keep_freed_memory()
    problems, environment = held_out_problems(PROBLEMS), open_environment(settings)
    marks: list[float] = []

    class Episode:
        def reset(self, index: int, **_: Any) -> None:
            self.session = environment.start(problems[index])

        def sql(self, query: str) -> str:
            """Run a DuckDB query.

            Args:
                query: The query.
            """
            return self.session.call("sql", {"query": query}).text

    def reward(completions: list[Any], environments: list[Episode], **_: Any) -> list[float]:
        grades = (e.session.grade(messages[-1]) for e, messages in zip(environments, completions, strict=True))
        return [grade["correct"] if grade else 0.0 for grade in grades]

    class Stopwatch(TrainerCallback):
        def on_step_begin(self, *_: Any, **__: Any) -> None:
            marks.append(time.perf_counter())

        on_step_end = on_step_begin

    with environment, tempfile.TemporaryDirectory() as scratch:
        config = GRPOConfig(
            output_dir=scratch,
            max_steps=1,
            per_device_train_batch_size=micro_batch,
            gradient_accumulation_steps=PROBLEMS * ROLLOUTS // micro_batch,
            num_generations=ROLLOUTS,
            max_completion_length=LIMITS.max_tokens,
            max_tool_calling_iterations=LIMITS.max_turns - 1,  # each is followed by one more model call
            temperature=1.0,
            learning_rate=RATE,
            epsilon=0.2,
            epsilon_high=0.28,
            beta=0.0,
            bf16=compute_dtype(settings.compute.precision, best_device()) == torch.bfloat16,
            use_cpu=best_device().type == "cpu",
            activation_checkpointing=False,
            logging_steps=1,
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
        )
        rows = [{"prompt": environment.start(problem).prompt, "index": index} for index, problem in enumerate(problems)]
        options: dict[str, Any] = {"reward_funcs": reward, "environment_factory": Episode, "callbacks": [Stopwatch()]}
        trainer = GRPOTrainer(
            AutoModelForCausalLM.from_pretrained(POLICY, attn_implementation=attention),
            args=config,
            train_dataset=Dataset.from_list(rows),
            processing_class=AutoTokenizer.from_pretrained(POLICY),
            **options,
        )
        trainer.remove_callback(PrinterCallback)
        trainer.train()
    logged = trainer.state.log_history[0]
    sampled = logged["completions/mean_length"] * PROBLEMS * ROLLOUTS
    return {
        "seconds": marks[1] - marks[0],
        "reward": logged["reward"],
        "sampled_tokens": sampled,
        "prompt_tokens": logged["num_tokens"] - sampled,
    } | _peak_memory()


def _peak_memory() -> Measurement:
    unit = 1 if sys.platform == "darwin" else 1024
    return {"peak_gb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 2**30}


def _in_own_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main(repeats: int = 3, peer_attention: str = "eager", peer_micro_batch: int = 2) -> None:
    settings = load_settings()
    ensure_policy()
    sides = {
        "Practicum": _in_own_process(ours, settings, repeats),
        "TRL": _in_own_process(trl, settings, peer_attention, peer_micro_batch),
    }
    table = Table("", *sides["Practicum"], box=None)
    for name, measured in sides.items():
        table.add_row(name, *(f"{value:.0f}" if value >= 1000 else f"{value:.2f}" for value in measured.values()))
    Console().print(table)
    ours_s, peer_s = (side["seconds"] for side in sides.values())
    peer = sides["TRL"] | {"attention": peer_attention, "micro_batch": peer_micro_batch}
    print(
        json.dumps(
            {"ours_s": ours_s, "peer_s": peer_s, "ratio": peer_s / ours_s, "ours": sides["Practicum"], "peer": peer}
        )
    )


if __name__ == "__main__":
    typer.run(main)
