"""Sizes a new SQL project's run to its data, and says roughly how long it will take."""

import time
from collections.abc import Collection

import numpy as np

from practicum.environments.sql.schema import Schema
from practicum.settings import Settings, change_settings, load_settings

_PROBLEMS_PER_COLUMN, _FEWEST_PROBLEMS, _MOST_PROBLEMS = 30, 1500, 4800
# Rough, for the default model in fp32: the work of an episode, as if at the speed of one large matrix product.
_TRAINING_GFLOP, _SAMPLING_GFLOP, _STAGE_SECONDS = 62, 45, 14


def size_run(schemas: Collection[Schema], questions: int, train_questions: int) -> str:
    if not load_settings().rl:  # all the learning is then from demonstrations, and more columns need more of them
        columns = sum(len(table.columns) for schema in schemas for table in schema.tables)
        size = min(max(_PROBLEMS_PER_COLUMN * columns, _FEWEST_PROBLEMS), _MOST_PROBLEMS)
        change_settings({"synthesize.train": size, "collect.references": size})
    minutes = _minutes(load_settings(), questions, train_questions, schemas)
    return f"The run should take about {minutes} minutes on this machine's CPU, and less on a GPU."


def _minutes(settings: Settings, questions: int, train_questions: int, schemas: Collection[Schema]) -> int:
    left, right = np.ones((1024, 576), np.float32), np.ones((576, 3072), np.float32)
    seconds = []
    for _ in range(5):
        started = time.perf_counter()
        left @ right
        seconds.append(time.perf_counter() - started)
    rate = 2 * left.size * right.shape[1] / min(seconds) / 1e9
    held_out = settings.synthesize.validation + settings.synthesize.test + questions
    rollouts = sum(stage.steps * stage.problems_per_step * stage.group_size for stage in settings.rl.values())
    trained = (settings.collect.references + train_questions) * (settings.sft.epochs if settings.sft else 0)
    sampled = held_out * len(settings.model_names) + settings.synthesize.validation + rollouts // 2
    rows = max(table.rows for schema in schemas for table in schema.tables)
    queries = 3e-8 * rows * (settings.synthesize.train + sampled)
    stages = 5 + 2 * len(settings.model_names)
    return round(
        ((trained * _TRAINING_GFLOP + sampled * _SAMPLING_GFLOP) / rate + queries + stages * _STAGE_SECONDS) / 60
    )
