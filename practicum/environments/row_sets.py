"""Problems that are the rows of files, split as the files or the rows say."""

import json
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from practicum.environments.base import Order
from practicum.environments.drafting import split_of
from practicum.environments.imports import plain, read_drafts
from practicum.environments.messages import Draft
from practicum.environments.rows import ROW_SUFFIXES, Row, read_rows
from practicum.errors import PracticumError
from practicum.hashing import digest, shuffled
from practicum.records import Problem, normal_text

_NAMES = {"test": "test", "validation": "valid|validation|val|dev|eval", "train": "train|training"}


def problems_in_rows(order: Order, convert: Callable[[Row], Draft]) -> list[Problem]:
    """A held-out split that the data lacks is taken from the training rows, by their hashes."""
    source = order.data.path
    found = [source] if source.is_file() else sorted(source.rglob("[!.]*"))
    files = [file for file in found if file.suffix.lower() in ROW_SUFFIXES and not _is_metadata(file)]
    if not files:
        raise PracticumError(f"{source} holds no Parquet, JSON, JSON Lines, CSV or Excel file.")
    problems = []
    for file in files:
        rows = dict(read_rows(file, keys_as_written=True))
        read = read_drafts(file, "train", convert, rows.items())
        order.rejected["unusable"] += len(read.set_aside)
        by_name = _split_named(str(file.relative_to(source))) if source.is_dir() else None
        for place, problem in read.problems.items():
            row = {key.lower(): value for key, value in rows[place].items()}  # type: ignore[union-attr]
            extra = row.get("extra_info")
            by_row = _split_named(str(row.get("split") or (isinstance(extra, dict) and extra.get("split"))))
            source_name = row.get("data_source") if isinstance(row.get("data_source"), str) else "general"
            problems.append(replace(problem, split=by_name or by_row or "train", category=str(source_name)))
    distinct: dict[str, Problem] = {}
    for problem in sorted(problems, key=lambda problem: list(_NAMES).index(problem.split)):  # the held-out copy stays
        distinct.setdefault(text := normal_text(problem.question), replace(problem, id=digest(order.name, text)))
    order.rejected["repeated"] += len(problems) - len(distinct)
    for split in ("test", "validation"):
        if all(problem.split != split for problem in distinct.values()):
            spare = [text for text, problem in distinct.items() if problem.split == "train" and split_of(text) == split]
            for text in shuffled(spare, lambda text: text)[: getattr(order.sizes, split)]:
                distinct[text] = replace(distinct[text], split=split)
    return list(distinct.values())


def row_draft(row: Row) -> Draft:
    return Draft(json.dumps(row := plain(row), ensure_ascii=False, sort_keys=True), {"row": row})


def _split_named(text: str) -> str | None:
    words = re.findall("[a-z]+", text.lower())
    return next((split for split, names in _NAMES.items() if any(re.fullmatch(names, word) for word in words)), None)


def _is_metadata(file: Path) -> bool:
    return file.name in ("dataset_info.json", "dataset_infos.json", "dataset_dict.json", "state.json")
