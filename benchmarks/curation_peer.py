"""The curation rules as a user of `datasets` would write them: batched, on every core, giving the same files."""

import hashlib
import json
import math
import os
import statistics
from collections import Counter
from functools import lru_cache
from pathlib import Path
from typing import Any

import datasets

from practicum.curation.rules import REASONS
from practicum.records import ARRIVED, normal_text
from practicum.settings import Curate

Batch = dict[str, list[Any]]
_normal = lru_cache(maxsize=1024)(normal_text)


def curate_with_datasets(episodes: Path, problems: Path, config: Curate, folder: Path) -> dict[str, int]:
    datasets.disable_progress_bars()
    rows, tasks = (datasets.Dataset.from_parquet(str(path), cache_dir=str(folder)) for path in (episodes, problems))
    parallel = {"batched": True, "num_proc": os.cpu_count()}
    held_out = {
        normal_text(str(text))
        for task in tasks.filter(lambda split: split != "train", input_columns="split")
        for text in (task["question"], *json.loads(task["reference"]).values())
    }
    columns = tasks.select_columns(["id", "split", "category", "parent"]).to_dict()
    known = {
        name: (split, category, category == ARRIVED or parent is not None)
        for name, split, category, parent in zip(*columns.values(), strict=True)
    }

    def judge(batch: Batch) -> Batch:
        each = [dict(zip(batch, values, strict=True)) for values in zip(*batch.values(), strict=True)]
        texts = (row["problem_id"] + "".join(call["message"] for call in row["calls"]) for row in each)
        return {
            "reason": [_reason(row, held_out, config) for row in each],
            "content": [hashlib.md5(text.encode()).hexdigest() for text in texts],
        }

    read = rows.select_columns(["problem_id", "prompt", "calls", "status", "rewards", "fault"])
    verdicts = read.map(judge, remove_columns=read.column_names, **parallel).to_dict()
    verdicts |= rows.select_columns(["id", "problem_id", "origin"]).to_dict()
    reasons = _compared(verdicts, known, config.max_category_ratio)
    keep = {"with_indices": True, "input_columns": "id"} | parallel
    kept = rows.filter(lambda _, places: [not reasons[at] for at in places], **keep)
    kept.to_parquet(folder / "episodes.parquet")
    read = kept.select_columns(["id", "prompt", "calls", "tools"])
    read.map(_chat, remove_columns=["prompt", "calls"], **parallel).to_parquet(folder / "chat.parquet")
    dropped = datasets.Dataset.from_dict(verdicts).filter(
        lambda _, places: [bool(reasons[at]) for at in places], **keep
    )
    dropped.remove_columns("content").to_parquet(folder / "dropped.parquet")
    counts = Counter(reasons)
    return {"collected": len(reasons)} | {reason: counts[reason] for reason in REASONS} | {"kept": counts[""]}


def _reason(row: dict[str, Any], held_out: set[str], config: Curate) -> str:
    calls = row["calls"]
    functions = [tool["function"] for call in calls for tool in json.loads(call["message"]).get("tool_calls", [])]
    said = [message["content"].partition("\nValues: ")[0] for message in json.loads(row["prompt"])]
    said += [str(value) for function in functions for value in function["arguments"].values()]
    tokens = sum(len(call["added"]) + len(call["tokens"]) for call in calls) - (len(calls[0]["added"]) if calls else 0)
    broken = {
        "fault": row["fault"] is not None,
        "contaminated": any(_normal(text) in held_out for text in said),
        "void": row["status"] == "void",
        "malformed": any(call["malformed"] for call in calls),
        "repetitive": len({call["message"] for call in calls}) < len(calls)
        or any(len(c["tokens"]) >= 32 and 5 * len(set(c["tokens"])) < min(len(c["tokens"]), 320) for c in calls),
        "overlong": row["status"] in ("turn_limit", "token_limit") or tokens > config.max_episode_tokens,
        "wrong": json.loads(row["rewards"]).get("correct") != 1,
    }
    return next((reason for reason, applies in broken.items() if applies), "")


def _compared(verdicts: Batch, known: dict[str, tuple[str, str, bool]], ratio: float) -> list[str]:
    """Adds the reasons that need the problems or the other episodes."""
    reasons, seen, categories = verdicts["reason"], set(), dict[str, list[int]]()
    for at in sorted(range(len(reasons)), key=verdicts["id"].__getitem__):
        split, category, targeted = known.get(verdicts["problem_id"][at], ("", "", False))
        if split != "train" and reasons[at] != "fault":
            reasons[at] = "contaminated"
        elif not reasons[at] and verdicts["content"][at] in seen:
            reasons[at] = "duplicate"
        elif not reasons[at]:
            seen.add(verdicts["content"][at])
            if not targeted:
                categories.setdefault(category, []).append(at)
    cap = math.ceil(statistics.median([len(members) for members in categories.values()] or [0]) * ratio)
    for at in (at for members in categories.values() for at in members[cap:]):
        reasons[at] = "unbalanced"
    return reasons


def _chat(batch: Batch) -> Batch:
    """Each message stays JSON text, as in our file."""
    return {
        "messages": [
            [*map(json.dumps, json.loads(prompt))]
            + [text for call in calls for text in (call["message"], *map(json.dumps, json.loads(call["observation"])))]
            for prompt, calls in zip(batch["prompt"], batch["calls"], strict=True)
        ]
    }
