"""Fresh training problems that resemble the ones that a model failed."""

import random
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice

from practicum.environments.sql.sandbox import Sandbox
from practicum.environments.sql.schema import Database
from practicum.hashing import seed_of
from practicum.progress import progress
from practicum.records import Problem
from practicum.synthesis.catalog import build_catalog
from practicum.synthesis.generate import draft, part_of, problem_of
from practicum.synthesis.questions import CATEGORIES
from practicum.synthesis.verify import rejection

_DRAFTS, _TRIES = 150, 8  # for each variant wanted: drafts to rank, and how many of the closest to run


def variants_of(
    failed: Sequence[Problem], each: int, known: Iterable[Problem], database: Database, sandbox: Sandbox, seed: int
) -> list[Problem]:
    """Up to `each` for a failed problem: the verified drafts whose queries share the most words with its own."""
    if held_out := [problem.id for problem in failed if problem.split != "train"]:
        raise ValueError(f"Nothing may descend from a held-out problem: {held_out}")
    entities, dialect = build_catalog(database), database.schema().dialect
    seen = {mark for problem in known for mark in (problem.id, problem.question.lower())}
    made = []
    with progress("variants", len(failed)) as advance:
        for parent in failed:
            rng, words = random.Random(seed_of(seed, parent.id)), _words(parent.reference["sql"])
            categories = [parent.category] if parent.category in CATEGORIES else list(CATEGORIES)
            drafts = [
                (category, *drafted)
                for category in rng.choices(categories, k=_DRAFTS * each)
                if (drafted := draft(category, entities, dialect, rng)) and part_of(drafted[1]) == "train"
            ]
            drafts.sort(key=lambda drafted: -len(words & (own := _words(drafted[2].sql))) / len(words | own))
            candidates = ((problem_of(*drafted, "train"), drafted[2]) for drafted in drafts)
            unseen = (pair for pair in candidates if seen.isdisjoint((pair[0].id, pair[0].question.lower())))
            children: list[Problem] = []
            for problem, query in islice(unseen, _TRIES * each):
                seen |= {problem.id, problem.question.lower()}
                if not rejection(query, sandbox):
                    children.append(replace(problem, parent=parent.id))
                if len(children) == each:
                    break
            made += children
            advance()
    return made


def _words(sql: str) -> set[str]:
    """Values are left out, so that a variant keeps the shape and columns of its parent and changes the rest."""
    return set(re.findall(r"[^\W\d]\w*|[<>=!]+", re.sub(r"'(?:[^']|'')*'", "", sql.lower())))
