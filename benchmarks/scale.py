"""Our RL step at ten times each of the usual sizes, with a larger model, and with one very long episode.

The peer is the usual step: `ratio` is its multiple of the floor over that of the case furthest from its own.
"""

import json
import random
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

import duckdb
import typer

from benchmarks import run
from benchmarks.flagship import POLICY, ensure_policy, held_out_problems, load_agent
from benchmarks.harness import measure
from benchmarks.rl_step import LIMITS
from benchmarks.steps import ROLLOUTS, converse, our_step
from benchmarks.tables import Measurement, print_table
from practicum.environments.base import Environment
from practicum.environments.catalog import kinds_of
from practicum.environments.sql.environment import SqlEnvironment
from practicum.environments.sql.schema import Database
from practicum.environments.sql.snapshot import take_snapshot
from practicum.errors import PracticumError
from practicum.learning.learner import Learner
from practicum.policy.source import locate
from practicum.project import layout
from practicum.project.agents import open_environment
from practicum.records import Episode
from practicum.rollout.episodes import Rollouts
from practicum.settings import Settings, load_settings

LARGER_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
Play = Callable[[Rollouts], list[Episode]]


def step(
    settings: Settings, environment: Environment, play: Play, folder: Path = POLICY, layers: int = 0
) -> Measurement:
    with environment:
        agent = load_agent(settings, folder, environment)
        if layers:
            del agent.policy.model.model.layers[layers:]
            agent.policy.model.config.num_hidden_layers = layers
        measured = our_step(Learner(agent.policy, settings.compute.micro_batch_tokens), partial(play, agent))
    each = {"ms_a_distinct_token": 1000 * measured["seconds"] / measured["distinct_tokens"]}
    return measured | each | {"times_the_floor": measured["seconds"] / measured["floor_seconds"]}


def groups(count: int) -> Play:
    return lambda agent: list(agent.sample(held_out_problems(count), LIMITS, 1.0, ROLLOUTS))


def usual(settings: Settings) -> Measurement:
    return step(settings, open_environment(settings), groups(8))


def more_problems(settings: Settings) -> Measurement:
    return step(settings, open_environment(settings), groups(80))


def more_turns(settings: Settings) -> Measurement:
    """One group, asked twenty questions in a row."""

    def play(agent: Rollouts) -> list[Episode]:
        (first, *later), chat = held_out_problems(10 * LIMITS.max_turns), agent.policy.chat
        turns = [chat.continuation([{"role": "user", "content": problem.question}]) for problem in later]
        return converse(agent.sampler, {"": [chat.opening(agent.environment.open(first).prompt), *turns]}, 48, 0)

    return step(settings, open_environment(settings), play)


def larger_schema(settings: Settings) -> Measurement:
    environment = SqlEnvironment(layout.DATABASE, kinds_of(settings)[0].options)
    for desk in environment.desks.values():
        desk.prompter.instructions += f"\n{desk.prompter.instructions.partition(chr(10))[2]}" * 9
    return step(settings, environment, groups(8))


def more_rows(settings: Settings) -> Measurement:
    """The largest table, ten times over."""
    database = Database(layout.DATABASE)
    if (schema := database.schema()).dialect != "duckdb":
        raise PracticumError(
            "The rows case needs data.path to be files or a DuckDB database. Leave it out with --case."
        )
    with tempfile.TemporaryDirectory() as scratch, duckdb.connect(str(database.original), read_only=True) as connection:
        (files := Path(scratch, "files")).mkdir()
        for table in schema.tables:
            copies = connection.sql(f"from range({10 if table.rows == max(t.rows for t in schema.tables) else 1})")
            rows = connection.table(table.name).set_alias("original").cross(copies).select("original.*")
            rows.to_parquet(str(files / f"{table.name}.parquet"))
        take_snapshot(files, snapshot := Path(scratch, "snapshot"))
        return step(settings, SqlEnvironment(snapshot, kinds_of(settings)[0].options), groups(8))


def larger_model(settings: Settings) -> Measurement:
    """Untrained, so it writes more; two groups give about the usual distinct tokens."""
    return step(settings, open_environment(settings), groups(2), locate(LARGER_MODEL, "main"))


def long_episode(settings: Settings) -> Measurement:
    """A prompt of 32,000 tokens, on the model's first two layers: all of them would take a laptop half an hour."""
    prompt = random.Random(0).choices(range(100, 400), k=32_000)
    return step(
        settings, open_environment(settings), lambda agent: converse(agent.sampler, {"": [prompt]}, 8, 0), layers=2
    )


CASES = {
    "problems": more_problems,
    "turns": more_turns,
    "schema": larger_schema,
    "rows": more_rows,
    "model": larger_model,
    "long": long_episode,
}


def main(
    case: Annotated[list[str] | None, typer.Option(help=f"Any of {', '.join(CASES)}; all by default.")] = None,
) -> None:
    if unknown := set(case or []) - set(CASES):
        raise PracticumError(f"There is no case {min(unknown)}. Choose from {', '.join(CASES)}.")
    settings = load_settings()
    ensure_policy()
    first = measure(partial(usual, settings))
    others = {name: measure(partial(CASES[name], settings)) for name in case or CASES}
    print_table({"usual": first} | others)
    worst = max(others.values(), key=lambda measured: measured["times_the_floor"])
    ours_s, peer_s = worst["seconds"], worst["floor_seconds"] * first["times_the_floor"]
    print(json.dumps({"ours_s": ours_s, "peer_s": peer_s, "ratio": peer_s / ours_s, "usual": first} | others))


if __name__ == "__main__":
    run(main)
